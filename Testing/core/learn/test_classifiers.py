import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from levelseg.kernels.runtime import threads
from levelseg.learn.classifier import sigmoid
from levelseg.learn.gaussian import fit_gaussian
from levelseg.learn.logistic import fit_logistic
from levelseg.learn.logitboost import fit_logitboost
from levelseg.learn.perceptron import Perceptron, fit_perceptron


def noisy_plane(count=4000):
    random = np.random.default_rng(0)
    features = random.normal(size=(3, count)).astype(np.float32)
    features[1] = 40 * (features[1] + features[0] / 2) + 300
    return features, random.random(count) < sigmoid(2 * features[0] - (features[1] - 300) / 40 + 0.5)


def ring(count, seed):
    features = np.random.default_rng(seed).normal(size=(4, count)).astype(np.float32)
    return features, np.hypot(features[0], features[1]) < 1.1


def test_logistic_regression_matches_scikit_learn():
    features, labels = noisy_plane()
    weights = np.random.default_rng(1).uniform(0.5, 3, len(labels))
    peer = LogisticRegression(C=1e9, solver="newton-cholesky").fit(features.T.astype(float), labels, weights)
    found = fit_logistic(features, labels, weights).logit(features)
    np.testing.assert_allclose(found, peer.decision_function(features.T), atol=0.01)


def test_logistic_regression_stays_finite_on_separable_and_constant_features():
    features = np.array([[0, 1, 2, 3], [0, 2, 4, 6], [5, 5, 5, 5]], np.float32)
    logit = fit_logistic(features, features[0] > 1).logit(features)
    assert np.isfinite(logit).all()
    assert list(logit > 0) == [False, False, True, True]


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("kept", [[0, 1, 2], [1, 2]])
def test_gaussians_give_the_ratio_of_densities(diagonal, kept):
    features, labels = noisy_plane()
    model, features = fit_gaussian(features, labels).marginal(np.array(kept)), features[kept]
    densities = []
    for part in (features[:, ~labels], features[:, labels]):
        covariance = np.diag(part.var(axis=1)) if diagonal else np.cov(part, ddof=0)
        densities.append(multivariate_normal(part.mean(axis=1), covariance).logpdf(features.T))
    found = (model.diagonal() if diagonal else model).logit(features)
    np.testing.assert_allclose(found, densities[1] - densities[0], atol=0.01)


@pytest.mark.parametrize("stored", [lambda f: f, lambda f: (f * 30 + 128).clip(0, 255).astype(np.uint8)])
def test_logitboost_learns_a_ring(stored):
    (features, labels), (unseen, truth) = ring(3000, 0), ring(3000, 1)
    assert ((fit_logitboost(stored(features), labels).logit(stored(unseen)) > 0) == truth).mean() > 0.96


def test_the_first_round_of_logitboost_is_a_newton_step_from_even_odds():
    features, labels = np.repeat([[0.0, 1.0]], 4000, axis=1), np.tile(np.arange(4), 2000) < np.repeat([1, 3], 4000)
    model = fit_logitboost(features, labels, rounds=1, depth=1, shrinkage=1)
    np.testing.assert_allclose(model.logit(np.array([[0.4, 0.6]])), [-1, 1], atol=0.01)


def test_logitboost_converges_to_the_weighted_odds_where_features_say_nothing():
    labels = np.arange(1000) < 500
    model = fit_logitboost(np.zeros((2, 1000), np.float32), labels, np.where(labels, 3.0, 1.0))
    np.testing.assert_allclose(sigmoid(model.logit(np.zeros((2, 1)))), 0.75, atol=0.01)


def test_logitboost_is_the_same_on_any_number_of_threads():
    features, labels = ring(60_000, 0)
    logits = []
    for count in (1, 3):
        with threads(count):
            logits.append(fit_logitboost(features, labels, rounds=3).logit(features))
    np.testing.assert_array_equal(*logits)


@pytest.mark.parametrize("fit", [fit_logistic, fit_gaussian, fit_logitboost])
def test_arrays_rebuild_a_classifier(fit):
    features, labels = noisy_plane(500)
    model = fit(features, labels)
    np.testing.assert_array_equal(type(model)(**model.to_arrays()).logit(features), model.logit(features))


def test_a_perceptron_learns_each_output_from_the_rows_that_weigh():
    (features, labels), (unseen, truth) = ring(8000, 0), ring(2500, 1)
    features[2], unseen[2] = 7, -1000
    trusted = np.arange(8000) % 2 == 0
    targets = np.column_stack([labels, (features[3] > 0) == trusted]).astype(np.float32)
    weights = np.column_stack([np.ones(8000), trusted]).astype(np.float32)
    network = fit_perceptron(features.T.copy(), targets, weights, hidden=[32], epochs=20, noise=0.02)
    logits = Perceptron.from_arrays(network.to_arrays()).logits(unseen, 2)
    assert ((logits > 0) == [truth, unseen[3] > 0]).mean(axis=1).min() > 0.96
