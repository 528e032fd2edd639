//! Loads and stores by symbolic address. Where lanes are neighbours in memory the access is one vector, and
//! otherwise one for each lane.

use super::index::open_guards;
use super::{
    Array, Builder, Expr, Form, Global, Local, Operand, Place, Stmt, TEXEL, Type, Value, at_lane, lane, lanes_in,
};
use tensmith_plan::{Backend, DType, Isa, Sym};

/// Bytes, enough for any vector.
const LOCAL_ALIGNMENT: usize = 64;

impl Builder<'_> {
    pub fn global(&mut self, dtype: DType, len: Sym, written: bool, form: Form) -> Array {
        self.kernel.globals.push(Global { dtype: in_memory(dtype), len, written, form });
        Array::Global(self.kernel.globals.len() - 1)
    }

    pub fn dtype_of(&self, array: Array) -> DType {
        self.kernel.dtype_of(array)
    }

    pub fn local(&mut self, dtype: DType, len: usize) -> Array {
        let local = Local { dtype: in_memory(dtype), len, start: self.local_top };
        self.local_top += (len * dtype.size()).next_multiple_of(LOCAL_ALIGNMENT);
        self.kernel.locals.push(local);
        Array::Local(self.kernel.locals.len() - 1)
    }

    /// Lets later local arrays overlap the earlier ones. OpenCL declares each apart, so it does not gain by this.
    pub fn reuse_local_memory(&mut self) {
        self.local_top = 0;
    }

    /// The place of all lanes, if one access under one guard can reach them.
    pub fn place(&mut self, array: Array, address: &Sym, guards: &[Sym]) -> Option<Place> {
        let (lanes, first) = (lanes_in([address]), at_lane(address, 0));
        let aligned = first.is_multiple_of(lanes as i64);
        let whole = &first + lane(lanes) == *address
            && (aligned || self.machine.has_unaligned_vectors())
            && lanes_in(&open_guards(guards)) == 1;
        whole.then(|| Place { array, offset: self.index(&first), lanes, aligned })
    }

    /// Zero where a guard fails. The value has the array's dtype, which is `U8` for `Bool`.
    pub fn load(&mut self, array: Array, address: &Sym, guards: &[Sym]) -> Value {
        let dtype = self.kernel.dtype_of(array);
        let Some(place) = self.place(array, address, guards) else {
            if open_guards(guards).is_empty()
                && let Some(gathered) = self.gather(array, address)
            {
                return gathered;
            }
            let lanes = each_lane(address, guards).map(|(address, guards)| self.load(array, &address, &guards));
            let lanes = lanes.collect();
            return self.pack(lanes);
        };
        match self.condition(guards) {
            Some(guard) if self.as_constant(guard).is_some() => self.int(dtype, 0),
            guard => self.emit(Type { dtype, lanes: place.lanes }, Expr::Load(place, guard)),
        }
    }

    /// Whether the lanes are one texel, under one guard.
    pub fn is_texel(&self, address: &Sym, guards: &[Sym]) -> bool {
        let first = at_lane(address, 0);
        &first + lane(TEXEL) == *address && first.is_multiple_of(TEXEL as i64) && lanes_in(&open_guards(guards)) == 1
    }

    /// As [`Builder::load`], from an image of this form. The lanes must be one texel.
    pub fn texel(&mut self, array: Array, form: Form, address: &Sym, guards: &[Sym]) -> Value {
        let (dtype, texel) = (self.kernel.dtype_of(array), at_lane(address, 0) / TEXEL);
        let at = if let Form::Plane(width) = form { vec![&texel % width, &texel / width] } else { vec![texel] };
        let coordinate = |at| {
            let index = self.index(at);
            self.cast(index, DType::I32)
        };
        let at = at.iter().map(coordinate).collect();
        match self.condition(guards) {
            Some(guard) if self.as_constant(guard).is_some() => self.int(dtype, 0),
            guard => self.emit(Type { dtype, lanes: TEXEL }, Expr::Texel(array, at, guard)),
        }
    }

    /// Casts to the array's dtype, and does nothing where a guard fails.
    pub fn store(&mut self, array: Array, address: &Sym, guards: &[Sym], value: Value) {
        let value = self.cast(value, self.kernel.dtype_of(array));
        let Some(place) = self.place(array, address, guards) else {
            for (lane, (address, guards)) in each_lane(address, guards).enumerate() {
                let element = self.extract(value, lane);
                self.store(array, &address, &guards, element);
            }
            return;
        };
        // A vector meets a single place where the other lanes lie past the end of a one-element axis.
        let value = if place.lanes == 1 { self.extract(value, 0) } else { self.splat(value, place.lanes) };
        let value = self.in_words(&place, value);
        match self.condition(guards) {
            Some(never) if self.as_constant(never).is_some() => {}
            Some(guard) => {
                self.open_if(guard);
                self.push(Stmt::Store(place, value));
                self.close();
            }
            None if self.streamed == Some(array) && self.can_stream(&place) => {
                self.push(Stmt::Call("stream", vec![Operand::Place(place), Operand::Value(value)]));
            }
            None => self.push(Stmt::Store(place, value)),
        }
    }

    /// It takes one whole register. A line that got both kinds of store would be many times slower than with neither.
    fn can_stream(&self, place: &Place) -> bool {
        let bytes = place.lanes * self.dtype_of(place.array).size();
        place.aligned && place.lanes == self.machine.lanes() && (32..=4 * place.lanes).contains(&bytes)
    }

    /// From now on, writes the array around the caches where the processor can. This kernel must not read it.
    pub fn stream(&mut self, array: Array) {
        let can = matches!(self.machine.target.backend, Backend::Cpu { isa: Isa::Avx2 | Isa::Avx512 });
        self.streamed = can.then_some(array);
    }

    pub fn prefetch(&mut self, array: Array, address: &Sym) {
        let offset = self.index(&at_lane(address, 0));
        self.push(Stmt::Prefetch(Place { array, offset, lanes: 1, aligned: true }));
    }
}

fn in_memory(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

fn each_lane<'a>(address: &'a Sym, guards: &'a [Sym]) -> impl Iterator<Item = (Sym, Vec<Sym>)> + 'a {
    // Guards that all lanes share are written one way, so that they are tested once.
    let guards = open_guards(guards);
    (0..lanes_in(guards.iter().chain([address])))
        .map(move |lane| (at_lane(address, lane), guards.iter().map(|guard| at_lane(guard, lane)).collect()))
}
