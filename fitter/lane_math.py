"""Elementary functions of lanes, in plain arithmetic, since the C library works on one number at a time."""

import math

from catalogdb.fitter.jit import inline
from catalogdb.fitter.lanes import Lanes, binary_exponent, clamp, floor, larger, power_of_two, sqrt, where

LN_2 = math.log(2)
LN_10 = math.log(10)
LN_SQRT_2PI = math.log(2 * math.pi) / 2
_SQRT_2 = math.sqrt(2)


@inline
def square(x: Lanes) -> Lanes:
    return x * x


@inline
def exp(x: Lanes) -> Lanes:
    """e^x to 5 parts in 10⁶, held between e⁻⁶⁰ and e⁶⁰ so that no sum meets a slow subnormal. NaN gives e⁻⁶⁰."""
    x = clamp(x, -60, 60)
    whole = floor(x * (1 / LN_2) + 0.5)
    r = x - whole * LN_2
    r2 = r * r  # in pairs of terms, which are worked out side by side
    return (1 + r + r2 * (1 / 2 + r * (1 / 6) + r2 * (1 / 24 + r * (1 / 120)))) * power_of_two(whole)


@inline
def log(x: Lanes) -> Lanes:
    """ln x to 10⁻⁵, for x up to 10³⁷. It is -85 below 10⁻³⁷ and for NaN."""
    x = larger(x, 1e-37)
    whole = binary_exponent(x * _SQRT_2)
    mantissa = x * power_of_two(-whole)
    s = (mantissa - 1) / (mantissa + 1)
    return whole * LN_2 + s * (2 + s * s * (2 / 3 + s * s * (2 / 5)))


@inline
def log_normal_cdf(z: Lanes) -> Lanes:
    """ln Φ(z) to 0.003, by the tail formula of Börjesson and Sundberg (1979)."""
    mills_ratio = 1 / (0.661 * abs(z) + 0.339 * sqrt(z * z + 5.51))
    log_density = -0.5 * z * z - LN_SQRT_2PI
    return log(where(z < 0, mills_ratio, 1 - exp(log_density) * mills_ratio)) + where(z < 0, log_density, 0)


@inline
def log_sum(a: Lanes, b: Lanes) -> Lanes:
    """ln(e^a + e^b)."""
    return larger(a, b) + log(1 + exp(-abs(a - b)))


@inline
def normal_quantile(level: Lanes) -> Lanes:
    """The inverse of Φ to 0.3%, by Winitzki's (2008) formula for the inverse of erf."""
    log_tails = log(clamp(4 * level * (1 - level), 1e-7, 1))
    middle = 2 / (math.pi * 0.147) + log_tails / 2
    size = sqrt(2 * larger(sqrt(middle * middle - log_tails / 0.147) - middle, 0))
    return where(level < 0.5, -size, size)
