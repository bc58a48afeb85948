"""Fits the polynomials of compiler/loop/math.cc, and prints the header that holds them.

pip install mpmath
python tools/fit_math.py | clang-format-19 > compiler/loop/math_constants.h
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any
Function = Callable[[Real], Real]

POINTS = 160
ROUNDS = 40

HEADER = """\
// The constants of math.cc. tools/fit_math.py writes this file.
//
// A polynomial lists its coefficients from the constant up. Each error is the largest that the fit
// adds to its function's result, as a share of that result, before any rounding.

#pragma once

#include <array>
#include <cstdint>

namespace ferry::loop {"""


@dataclass
class Fit:
    """`target` on an interval. An error in it reaches the result multiplied by `weight`."""

    name: str
    meaning: str
    target: Function
    weight: Function
    interval: tuple[Real, Real]
    degree: int
    denominator_degree: int = 0


def solve(fit: Fit) -> tuple[list[Real], list[Real], Real]:
    """Returns the numerator, the denominator and their error.

    This is Lawson's method: least squares, with the points that fit worst weighted up in each
    round, tends to the fit whose largest error is least.
    """
    low, high = fit.interval
    xs = [low + (high - low) * mp.sinpi((i + 0.5) / POINTS / 2) ** 2 for i in range(POINTS)]
    ys = [fit.target(x) for x in xs]
    weights = [abs(fit.weight(x)) for x in xs]
    # p(x) - y * (q(x) - 1) = y is linear in the coefficients, and its error is q(x) times ours.
    columns = [[x**k for x in xs] for k in range(fit.degree + 1)]
    for k in range(1, fit.denominator_degree + 1):
        columns.append([-y * x**k for x, y in zip(xs, ys, strict=True)])
    emphasis = [mp.one] * POINTS
    divisors = [mp.one] * POINTS
    results = []
    for step in range(ROUNDS):
        scales = [emphasis[i] * (weights[i] / divisors[i]) ** 2 for i in range(POINTS)]
        rows = [[s * c for s, c in zip(scales, column, strict=True)] for column in columns]
        normal = [[mp.fdot(row, column) for column in columns] for row in rows]
        solution = list(mp.lu_solve(normal, [mp.fdot(row, ys) for row in rows]))
        p, q = solution[: fit.degree + 1], [mp.one, *solution[fit.degree + 1 :]]
        divisors = [mp.polyval(q[::-1], x) for x in xs]
        errors = [
            abs(mp.polyval(p[::-1], x) / divisors[i] - ys[i]) * weights[i] for i, x in enumerate(xs)
        ]
        results.append((p, q, max(errors)))
        if step >= 4:  # By now the denominator has settled.
            emphasis = [a * b / max(errors) for a, b in zip(emphasis, errors, strict=True)]
    return min(results, key=lambda result: result[2])


def exp_fit(name: str, reach: Real, degree: int) -> Fit:
    return Fit(
        name,
        "exp(r) = 1 + r*P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        (-reach * 1.001, reach * 1.001),
        degree,
    )


def log_fit(degree: int) -> Fit:
    return Fit(
        "Log",
        "log((1 + s) / (1 - s)) = s * (2 + z*(2/3 + z*P(z))) with z = s*s",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2,
        lambda z: z**2 / 2,
        (0, (3 - mp.sqrt(8)) ** 2 * 1.001),
        degree,
    )


def sin_cos_fits(sin_degree: int, cos_degree: int) -> list[Fit]:
    interval = (0, (mp.pi / 4 * 1.002) ** 2)
    return [
        Fit(
            "Sin",
            "sin(r) = r + r*z*P(z) with z = r*r",
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.sinc(mp.sqrt(z)),
            interval,
            sin_degree,
        ),
        Fit(
            "Cos",
            "cos(r) = 1 + z*P(z) with z = r*r",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            interval,
            cos_degree,
        ),
    ]


def odd_fit(name: str, function: Function, reach: Real, *degrees: int) -> Fit:
    def target(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    meaning = f"{name.lower()}(x) = x*P(z)/Q(z) with z = x*x"
    return Fit(name, meaning, target, lambda z: 1 / target(z), (0, reach**2), *degrees)


def float32_fits() -> list[Fit]:
    return [
        exp_fit("Exp", mp.ln2, 6),
        exp_fit("ShortExp", mp.ln2 / 2, 4),
        log_fit(2),
        *sin_cos_fits(2, 3),
        odd_fit("Tanh", mp.tanh, 8.5, 4, 4),
        odd_fit("Erf", mp.erf, 3.875, 5, 5),
    ]


def float64_fits() -> list[Fit]:
    return [
        exp_fit("Exp", mp.ln2, 13),
        log_fit(6),
        *sin_cos_fits(5, 6),
        odd_fit("Tanh", mp.tanh, 1, 4, 4),
        odd_fit("Erf", mp.erf, 1, 5, 5),
        Fit(
            "ErfTail",
            "erf(x) = 1 - exp(-x*x)*P(x)/Q(x)",
            lambda x: mp.erfc(x) * mp.exp(x * x),
            lambda x: mp.exp(-x * x) / mp.erf(x),
            (1, 6),
            6,
            6,
        ),
    ]


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def pieces(value: Real, widths: list[int]) -> list[Real]:
    """Numbers with these counts of significant bits that sum to nearly `value`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits))
    return parts


def print_array(name: str, values: list[Real], bits: int) -> None:
    texts = [float(rounded(value, bits)).hex().split("p") for value in values]
    literals = ", ".join(f"{digits.rstrip('0').rstrip('.')}p{power}" for digits, power in texts)
    print(f"inline constexpr std::array k{name} = {{{literals}}};")


def print_turn(bits: int, exponent_bits: int) -> None:
    width = bits + exponent_bits
    count = (2 ** (exponent_bits - 1) - bits) // width + 3
    with mp.workprec(width * (count + 1)):
        words = [int(mp.ldexp(1 / (2 * mp.pi), width * (i + 1))) % 2**width for i in range(count)]
    print("\n// The bits of 1/(2*pi), as far as the largest number needs them.")
    literals = ", ".join(f"{word:#0{width // 4 + 2}x}" for word in words)
    print(f"inline constexpr std::array<uint64_t, {count}> kTurn = {{{literals}}};")


def print_format(name: str, bits: int, exponent_bits: int, fits: list[Fit]) -> None:
    print(f"namespace {name} {{\n")
    print("// Sums, in which every piece but the last is short enough to be multiplied exactly.")
    print_array("Ln2", pieces(mp.ln2, [bits - exponent_bits, bits]), bits)
    print_array("HalfPi", pieces(mp.pi / 2, [bits // 2] * 4 + [bits]), bits)
    print_array("TwoThirds", pieces(mp.mpf(2) / 3, [bits // 2, bits]), bits)
    print_turn(bits, exponent_bits)
    for fit in fits:
        p, q, error = solve(fit)
        print(f"\n// {fit.meaning}. Error {float(error):.1e}.")
        if fit.denominator_degree == 0:
            print_array(fit.name, p, bits)
        else:
            print(f"inline constexpr double k{fit.name}Reach = {float(fit.interval[1])};")
            print_array(fit.name + "P", p, bits)
            print_array(fit.name + "Q", q, bits)
    print(f"\n}}  // namespace {name}")


def main() -> None:
    mp.dps = 100
    print(HEADER)
    print_format("float32", 24, 8, float32_fits())
    print()
    print_format("float64", 53, 11, float64_fits())
    print("}  // namespace ferry::loop")


if __name__ == "__main__":
    main()
