//! Rust's operators. `/` is the true quotient and `%` takes the divisor's sign, as in the standard.

use super::Binary;
use crate::Result;
use crate::array::{Array, Operand};
use std::ops;

macro_rules! binary {
    ($($name:ident $method:ident $function:ident),*) => {$(
        binary!(@left $name $method $function: Array, &Array);
        binary!(@right $name $method $function: i64, f64);
    )*};
    (@left $name:ident $method:ident $function:ident: $($array:ty),*) => {$(
        impl<T: Into<Operand>> ops::$name<T> for $array {
            type Output = Result<Array>;
            fn $method(self, other: T) -> Result<Array> {
                Binary::$function.apply(self, other)
            }
        }
    )*};
    (@right $name:ident $method:ident $function:ident: $($number:ty),*) => {$(
        impl ops::$name<Array> for $number {
            type Output = Result<Array>;
            fn $method(self, other: Array) -> Result<Array> {
                Binary::$function.apply(self, other)
            }
        }
        impl ops::$name<&Array> for $number {
            type Output = Result<Array>;
            fn $method(self, other: &Array) -> Result<Array> {
                Binary::$function.apply(self, other)
            }
        }
    )*};
}

binary! {
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand BitwiseAnd, BitOr bitor BitwiseOr, BitXor bitxor BitwiseXor,
    Shl shl BitwiseLeftShift, Shr shr BitwiseRightShift
}

macro_rules! unary {
    ($($name:ident $method:ident $function:ident for $array:ty),*) => {$(
        impl ops::$name for $array {
            type Output = Result<Array>;
            fn $method(self) -> Result<Array> {
                self.$function()
            }
        }
    )*};
}

unary! {
    Neg neg negative for Array, Neg neg negative for &Array,
    Not not bitwise_invert for Array, Not not bitwise_invert for &Array
}
