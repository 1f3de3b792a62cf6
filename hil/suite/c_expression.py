"""Evaluates C's constant expressions, with macros expanded as the preprocessor expands them."""

import math
import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

Number = int | float

_TOKEN = re.compile(r"\.?\d(?:[eEpP][-+]|[\w.])*|\w+|<<|>>|[<>=!]=|&&|\|\||\S")
_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*)[uUlL]*")
_FLOAT_TYPES = ("float", "double", "float32_t")
_INTEGER_TYPE = re.compile(r"int|long|short|signed|unsigned|size_t|u?int\d+_t")
_MAX_LITERAL_LENGTH = 64
_MAX_TOKENS = 400  # after expansion
_BITS = 64


def _divide(a: Number, b: Number) -> Number:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# From the loosest binding to the tightest.
_BINARY: tuple[Mapping[str, Callable[[Any, Any], Any]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << min(b, _BITS), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
)
_UNARY: Mapping[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}


def literal(text: str) -> Number | None:
    """The value of one number, which may have a sign."""
    if len(text) > _MAX_LITERAL_LENGTH:
        return None
    if integer := _INTEGER.fullmatch(text):
        sign, digits = integer.groups()
        value = int(sign + digits, 16 if "x" in digits.lower() else 8 if digits[0] == "0" else 10)
        return value if abs(value) < 2 ** (_BITS - 1) else None
    try:
        number = text.rstrip("fFlL")
        return float.fromhex(number) if "x" in number.lower() else float(number)
    except (ValueError, OverflowError):
        return None


def evaluate(expression: str, macros: Mapping[str, str]) -> Number | None:
    """The expression's value, or None if it needs what only a compiler knows, such as `sizeof`."""
    try:
        tokens = _expanded(expression, macros)
        value = _conditional(tokens)
    except (ValueError, TypeError, ArithmeticError, IndexError, RecursionError):
        return None
    if len(tokens) > 1 or not abs(value) < 2 ** (_BITS - 1):
        return None
    return int(value) if isinstance(value, bool) else value


def _expanded(expression: str, macros: Mapping[str, str]) -> deque[str]:
    """The tokens, followed by an empty one."""
    pending, tokens = deque(_TOKEN.findall(expression)), deque[str]()
    for _ in range(_MAX_TOKENS):
        if not pending:
            return deque([*tokens, ""])
        token = pending.popleft()
        if token in macros:
            pending.extendleft(reversed(_TOKEN.findall(macros[token])))
        else:
            tokens.append(token)
    raise ValueError("the expression is too long, or a macro uses itself")


def _expect(tokens: deque[str], token: str) -> None:
    if tokens.popleft() != token:
        raise ValueError(f"{token} is missing")


def _conditional(tokens: deque[str]) -> Number:
    condition = _binary(tokens, 0)
    if tokens[0] != "?":
        return condition
    tokens.popleft()
    if_true = _conditional(tokens)
    _expect(tokens, ":")
    if_false = _conditional(tokens)
    return if_true if condition else if_false


def _binary(tokens: deque[str], level: int) -> Number:
    if level == len(_BINARY):
        return _unary(tokens)
    value = _binary(tokens, level + 1)
    while tokens[0] in _BINARY[level]:
        value = _BINARY[level][tokens.popleft()](value, _binary(tokens, level + 1))
    return value


def _unary(tokens: deque[str]) -> Number:
    token = tokens.popleft()
    if token in _UNARY:
        result: Number = _UNARY[token](_unary(tokens))
        return result
    if token != "(":
        number = literal(token) if token[0] in ".0123456789" else None
        if number is None:
            raise ValueError(f"{token} is not a number")
        return number
    cast = []
    while tokens[0] in _FLOAT_TYPES or _INTEGER_TYPE.fullmatch(tokens[0]):
        cast.append(tokens.popleft())
    if cast:
        _expect(tokens, ")")
        return float(_unary(tokens)) if cast[-1] in _FLOAT_TYPES else math.trunc(_unary(tokens))
    value = _conditional(tokens)
    _expect(tokens, ")")
    return value
