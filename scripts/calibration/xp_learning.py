"""Learns the calibration of XP spectra from stars with known labels, and unknown distances and dust.

A star's 32 bands and J, H and Ks are its model, plus the corrections, plus its own modulus, A_V and R_V, plus scatter.
All of that is linear and normal, so the star's own three are integrated out by adding them to its covariance. The
corrections then follow by generalized least squares, and the parts of the covariance by the multiplicative steps that
raise a linear mixed model's likelihood, in turn.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from catalogdb.fitter.field.problem import N_COMPONENTS
from catalogdb.fitter.physics.stars import Stars
from catalogdb.fitter.reddening import PIVOT_RV
from catalogdb.fitter.xp.bands import N_BANDS
from catalogdb.fitter.xp.calibration import (
    N_FREE,
    N_KINDS,
    SPLINE_SHAPE,
    STUDENT_FREEDOM,
    Calibration,
    kind_shares,
    labelled_stars,
    spline_basis,
)

XP = slice(N_BANDS)
RV_SPREAD = 0.18  # the fit's default
LEFT_OUT_MAG = 3.0  # the error of a band without a value
# The prior on each band's correction is a sum of processes: (spread in mag, reach in knots along the three labels).
PROCESSES = ((0.05, (1e3, 1e3, 1e3)), (0.03, (4, 4, 4)), (0.012, (1.3, 1.5, 1.5)))
N_FEATURES = 600
DUST_CURVE_SPREAD = 0.01  # per mag of A_V
# The library was chosen to fill the space of labels, which favours stars whose labels are wrong: many of its K dwarfs
# are G dwarfs. This share of the stars is taken to have errors so many times the usual.
MISLABELLED_SHARE, MISLABELLED_FACTOR = 0.1, 3.0
POOLED_STARS = 3.0  # in each round, a kind's scatter is drawn toward that of all stars by so many
KNOWING_STARS = 1.0  # so many calibrators to a spline halve its ignorance
OTHERS_WEIGHT = 0.2  # in the principal components, of the models that have no calibrators


@dataclass(frozen=True)
class Calibrators:
    """Bands are those of the spectrum and then J, H and Ks, in magnitudes."""

    stars: Stars
    residual: np.ndarray  # (star, band): observed less synthetic; NaN where unknown
    error: np.ndarray
    directions: np.ndarray  # (star, N_FREE, band)
    by_label: np.ndarray  # (star, label, band): how the synthetic magnitudes change with each label
    av: np.ndarray  # (star,): the mean and spread of a normal prior
    av_error: np.ndarray


class Learner:
    def __init__(self, calibrators: Calibrators) -> None:
        self.calibrators, self.is_known = calibrators, ~np.isnan(calibrators.residual)
        self.basis, self.shares = spline_basis(calibrators.stars), kind_shares(calibrators.stars)
        self.quoted = np.where(self.is_known, calibrators.error, 0)[:, XP].astype(np.float32)
        # Less each star's level, so that what single precision gets is small.
        residual = calibrators.residual - calibrators.av[:, None] * calibrators.directions[:, 1]
        self.residual = np.nan_to_num(residual - np.nanmedian(residual, axis=1, keepdims=True)).astype(np.float32)

        self.features, self.strengths = self._features()
        self.coefficients, self.curve_change = np.zeros((N_FEATURES, N_BANDS)), np.zeros(N_BANDS)
        self.av, self.sharpness, self.trust = np.zeros(len(residual)), *np.ones((2, len(residual)), np.float32)
        neighbours = np.exp(-abs(np.subtract.outer(np.arange(N_BANDS), np.arange(N_BANDS))) / 3) + np.eye(N_BANDS) / 3
        self.scatter = np.tile(0.02**2 * neighbours, (N_KINDS, 1, 1))
        self.dust, self.noise = 0.004**2 * neighbours, 0.5 * np.eye(N_BANDS)

    @property
    def corrections(self) -> np.ndarray:
        return self.features @ self.coefficients

    def learn(self, n_rounds: int) -> None:
        for round_ in range(n_rounds):
            precision, to_av = self._precision()
            if round_ < 4 or round_ % 2 or round_ == n_rounds - 1:
                self._fit_corrections(precision)
            residual = self.residual - self._predicted(self.coefficients, self.curve_change)
            pull = np.matvec(precision, residual)
            freedom = self.is_known.sum(axis=1, dtype=np.float32) - 2
            self.sharpness = (STUDENT_FREEDOM + freedom) / (STUDENT_FREEDOM + np.vecdot(pull, residual))
            if round_:
                self._judge_labels(precision, pull)
                self._fit_covariances(precision[:, XP, XP], pull[:, XP] * np.sqrt(self.sharpness)[:, None])
            self.av = (
                self.calibrators.av + np.vecdot(to_av, residual) + self.av * (to_av[:, XP] @ self.curve_change)
            ).clip(0)

    def calibration(self, synthetic: np.ndarray, others: np.ndarray, white_dwarfs: np.ndarray) -> Calibration:
        """From spectra (star, band): the calibrators' own, corrected ones of every kind, and white dwarfs'."""
        typical = np.nanmedian(self.calibrators.error[:, XP], axis=0)
        usual = np.tensordot(self.shares.mean(axis=0), self.scatter, 1)
        corrections = self.basis @ self.corrections
        noise = self.noise * np.outer(typical, typical)
        # A kind of star that scatters widely can bear to lose more of its spectrum.
        looseness = self.shares @ np.trace(np.linalg.solve(usual + noise, self.scatter + noise), axis1=1, axis2=2)
        models = np.vstack(
            [(synthetic + corrections) / np.sqrt(looseness / N_BANDS)[:, None], OTHERS_WEIGHT * others, white_dwarfs]
        )
        components, projection = _principal_components(models, self._directions()[0, :, XP], usual + noise)
        loss = np.eye(N_BANDS) - projection.T @ components
        lost, uncorrected = (synthetic + corrections) @ loss, self._moments_by_kind(corrections)
        # White dwarfs take the least scatter of any kind, which has least of APOGEE's errors, and no corrections.
        least = self.scatter[np.argmin(np.trace(self.scatter, axis1=1, axis2=2))]
        [hottest] = kind_shares(labelled_stars(*np.array([[4.3], [4.0], [0.0]])))
        remnants = (
            least
            + np.tensordot(hottest, uncorrected, 1)
            + loss.T @ white_dwarfs.T @ white_dwarfs @ loss / len(white_dwarfs)
        )
        nearby = gaussian_filter((self.trust @ self.basis).reshape(SPLINE_SHAPE), 0.6, mode="constant")
        return Calibration(
            corrections=self.corrections.reshape(*SPLINE_SHAPE, N_BANDS),
            ignorance=1 / (1 + (nearby / KNOWING_STARS) ** 2),
            components=components,
            projection=projection,
            scatter=self.scatter + self._moments_by_kind(lost),
            usual=usual,
            uncorrected=uncorrected,
            white_dwarfs=remnants,
            dust=self.dust,
            noise=self.noise,
            typical_error=typical,
        )

    def _moments_by_kind(self, values: np.ndarray) -> np.ndarray:
        return np.array([(values.T * share) @ values / share.sum() for share in self.shares.T])

    def _features(self) -> tuple[np.ndarray, np.ndarray]:
        """Splines (coefficient, feature) that are independent in the prior and the data, and how well each is seen."""
        prior = np.zeros((np.prod(SPLINE_SHAPE),) * 2)
        for spread, reaches in PROCESSES:
            steps = (np.subtract.outer(np.arange(size), np.arange(size)) for size in SPLINE_SHAPE)
            a, b, c = (np.exp(-0.5 * (step / reach) ** 2) for step, reach in zip(steps, reaches, strict=True))
            prior += spread**2 * np.kron(np.kron(a, b), c)
        variances, axes = np.linalg.eigh(prior)
        root = axes[:, -2 * N_FEATURES :] * np.sqrt(variances[-2 * N_FEATURES :])
        strengths, axes = np.linalg.eigh(root.T @ ((self.basis.T @ self.basis) @ root))
        return root @ axes[:, -N_FEATURES:], strengths[-N_FEATURES:]

    def _directions(self) -> np.ndarray:
        directions = self.calibrators.directions.copy()
        directions[:, 1, XP] += self.curve_change
        return directions

    def _precision(self) -> tuple[np.ndarray, np.ndarray]:
        """(star, band, band), with the star's modulus, A_V and R_V integrated out; and what takes residuals to A_V."""
        own, (n_stars, n_bands) = self.calibrators, self.is_known.shape
        covariance = np.zeros((n_stars, n_bands, n_bands))
        covariance[:, XP, XP] = np.tensordot(self._amounts(), np.concatenate([self.scatter, [self.dust]]), 1)
        covariance[:, XP, XP] += self.quoted[:, :, None] * self.noise * self.quoted[:, None]
        is_broad = np.arange(n_bands) >= N_BANDS
        np.einsum("sii->si", covariance)[:] += np.where(self.is_known, own.error * is_broad, LEFT_OUT_MAG) ** 2
        precision, directions = np.linalg.inv(covariance), self._directions()
        weighted = directions @ precision
        spreads = np.column_stack([np.full(n_stars, 1e3), own.av_error, 1e-3 + self.av * RV_SPREAD / PIVOT_RV])
        solver = np.linalg.solve(weighted @ directions.mT + np.eye(N_FREE) / spreads[:, None] ** 2, weighted)
        precision -= weighted.mT @ solver
        return precision.astype(np.float32), solver[:, 1]

    def _amounts(self) -> np.ndarray:
        return np.column_stack([self.shares, self.av**2])

    def _predicted(self, coefficients: np.ndarray, curve_change: np.ndarray) -> np.ndarray:
        predicted = np.zeros(self.is_known.shape, np.float32)
        predicted[:, XP] = self.basis @ (self.features @ coefficients) + np.outer(self.av, curve_change)
        return predicted * self.is_known

    def _judge_labels(self, precision: np.ndarray, pull: np.ndarray) -> None:
        """Each star's chance of being well labelled, from how much better other labels would fit it."""
        by_label = self.calibrators.by_label.astype(np.float32)
        gradient, n_labels = np.matvec(by_label, pull), by_label.shape[1]
        stiffness = by_label @ precision @ by_label.mT + 1e-3 * np.eye(n_labels)
        gain = self.sharpness * np.vecdot(gradient, np.linalg.solve(stiffness, gradient[..., None])[..., 0])
        log_odds = np.log(1 / MISLABELLED_SHARE - 1) + n_labels * np.log(MISLABELLED_FACTOR)
        self.trust = expit(log_odds - gain / 2 * (1 - MISLABELLED_FACTOR**-2)).astype(np.float32)

    def _fit_corrections(self, precision: np.ndarray) -> None:
        """The dust curve may change its shape, but neither its level nor its slope, which define A_V."""
        fixed = self.calibrators.directions[0, :2, XP]
        shapes = DUST_CURVE_SPREAD * (np.eye(N_BANDS) - np.linalg.pinv(fixed) @ fixed)
        size, weight = self.coefficients.size + N_BANDS, (self.sharpness * self.trust)[:, None] * self.is_known

        def unpacked(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return vector[:-N_BANDS].reshape(-1, N_BANDS), shapes @ vector[-N_BANDS:]

        def gradient(residual: np.ndarray) -> np.ndarray:
            pull = (weight * np.matvec(precision, residual))[:, XP].astype(float)
            return np.append(self.features.T @ (self.basis.T @ pull), shapes @ (self.av @ pull))

        sharpness, axes = np.linalg.eigh(precision[:, XP, XP].mean(axis=0, dtype=float))
        scales = 1 + np.outer(np.append(self.strengths, DUST_CURVE_SPREAD**2 * self.av @ self.av), sharpness)
        normal = LinearOperator((size, size), lambda v: v + gradient(self._predicted(*unpacked(v))), dtype=float)
        rough = LinearOperator((size, size), lambda v: (v.reshape(-1, N_BANDS) @ axes / scales) @ axes.T, dtype=float)
        start = np.append(self.coefficients, self.curve_change / DUST_CURVE_SPREAD)
        solution, _ = cg(normal, gradient(self.residual), start, rtol=1e-7, maxiter=30, M=rough)
        self.coefficients, self.curve_change = unpacked(solution)

    def _fit_covariances(self, precision: np.ndarray, pull: np.ndarray) -> None:
        amounts = self._amounts().astype(np.float32) * self.trust[:, None]
        expected = np.tensordot(amounts.T, precision, 1).astype(float)
        seen = np.array([(pull.T * amount) @ pull for amount in amounts.T], float)
        *scatter, self.dust = map(_rescaled, [*self.scatter, self.dust], expected, seen)
        counts = self.shares.sum(axis=0)[:, None, None]
        pooled = np.sum(counts * scatter, axis=0) / counts.sum()
        self.scatter = (counts * scatter + POOLED_STARS * pooled) / (counts + POOLED_STARS)

        quoted = self.quoted * np.sqrt(self.trust)[:, None]
        expected = np.einsum("si,sij,sj->ij", quoted, precision, quoted).astype(float)
        self.noise = _rescaled(self.noise, expected, ((pull * quoted).T @ (pull * quoted)).astype(float))


def _rescaled(covariance: np.ndarray, expected: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Twice the step to the X that solves X `expected` X = `covariance` `seen` `covariance`."""
    root = np.linalg.cholesky(expected)
    values, axes = np.linalg.eigh(root.T @ covariance @ seen @ covariance @ root)
    half = np.linalg.solve(root.T, axes * values.clip(0) ** 0.25)
    return half @ half.T @ np.linalg.solve(covariance, half @ half.T) + 1e-8 * np.eye(N_BANDS)


def _principal_components(models: np.ndarray, free: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `components` and `projection` that lose least of some models, in units of a covariance."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    models, free = models @ whiten.T, free @ whiten.T
    shapes = np.linalg.svd(models - models @ np.linalg.pinv(free) @ free, full_matrices=False)[2]
    components = np.vstack([free, shapes[: N_COMPONENTS - N_FREE]])
    return np.linalg.solve(whiten, components.T).T, np.linalg.pinv(components).T @ whiten
