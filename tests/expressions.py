"""Small models as expressions, such as `op.Relu(op.Add(given(3, 5), weights(5)))`, and many of them as one model."""

import zlib
from dataclasses import dataclass

import numpy as np

from bench.models.builder import Builder


class Free(int):
    """An extent that the model leaves free. Those of equal size are one dimension."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """A random tensor: an input of the model, or else an initializer."""

    shape: tuple
    dtype: str
    span: tuple
    is_input: bool

    def draw(self, random):
        if np.dtype(self.dtype).kind == "f":
            return np.asarray(random.uniform(*self.span, self.shape), self.dtype)
        return np.asarray(random.integers(*self.span, self.shape), self.dtype)


@dataclass(frozen=True, eq=False)
class Call:
    operator: str
    arguments: tuple
    attributes: dict


class Operators:
    def __getattr__(self, operator):
        return lambda *arguments, **attributes: Call(operator, arguments, attributes)


op = Operators()


def given(*shape, dtype="f4", span=(-2, 2)):
    return Drawn(shape, dtype, span, is_input=True)


def weights(*shape, dtype="f4", span=(-1, 1)):
    return Drawn(shape, dtype, span, is_input=False)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def scalar(value, dtype="f4"):
    return np.array(value, dtype)


def merge(cases, opset):
    """A model with an output named for each case, and its inputs. Some drivers take a second over every model."""
    graph, inputs, names = Builder("cases", opset), {}, {}

    def add(term, random, output=None):
        if not isinstance(term, Call | Drawn):
            return term
        if term in names:
            return names[term]
        if isinstance(term, Call):
            arguments = [add(argument, random) for argument in term.arguments]
            names[term] = graph.node(term.operator, *arguments, output=output, **term.attributes)
        elif term.is_input:
            shape = [f"free_{extent}" if isinstance(extent, Free) else extent for extent in term.shape]
            names[term] = graph.input(f"x{len(inputs)}", term.dtype, shape)
            inputs[names[term]] = term.draw(random)
        else:
            names[term] = graph.constant(term.draw(random))
        return names[term]

    # Seeded by name, so that a new case leaves the numbers of the others alone.
    outputs = [add(term, np.random.default_rng(zlib.crc32(name.encode())), name) for name, term in cases.items()]
    return graph.model(*outputs), inputs
