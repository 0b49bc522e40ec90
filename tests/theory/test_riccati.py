import decimal

import numpy as np
import pytest
from scipy.linalg import expm, solve_discrete_are

from benchmarks.baselines import riccati as fixed_point
from lossyloop import InputError, NotStabilizable, solve_riccati
from lossyloop.core.layout import Layout
from lossyloop.core.numerics import riccati
from lossyloop.core.problem import loss_chain, plain_problem

TWO_POLES = np.diag([1.2, 1.3]), np.ones((2, 1))
LINKS = [(False, None), (False, 2.0), (True, None), (True, 2.0)]  # (holds, mean burst length)


def random_plant(seed, n, m, radius=1.1):
    random = np.random.default_rng(seed)
    A = random.standard_normal((n, n))
    return A * radius / np.abs(np.linalg.eigvals(A)).max(), random.standard_normal((n, m))


def posed(n, holds, bursts):
    layout = Layout(n, 2, holds=holds)
    problem = layout.problem(np.eye(n), np.eye(2), loss_chain(0.2, bursts))
    gain, S = np.zeros(problem.hold.shape), np.zeros(problem.Q.shape)
    return layout.model(*random_plant(n, n, 2)), problem, gain, S


def assert_close(ours, expected, tolerance=1e-8):
    scale = np.sqrt(np.abs(expected.diagonal()) + 1e-30)
    assert np.abs((ours - expected) / np.outer(scale, scale)).max() < tolerance


@pytest.mark.parametrize(
    ("B", "p", "S", "gain"),
    [(2.2, 0.3, 2.09430151, -0.4964752), (0.7, 0.5, 7.72227102, -1.35594187)],
)
def test_scalar_references(B, p, S, gain):
    assert np.ravel(solve_riccati(1.2, B, 1, 1, p)) == pytest.approx([S, gain], rel=1e-7)


@pytest.mark.parametrize(("p", "trace"), [(0.3, 894.31067), (0.4, 6577.3903), (0.41, 75517.03)])
def test_references_near_the_limit(p, trace):
    assert solve_riccati(*TWO_POLES, 1, 1, p).S.trace() == pytest.approx(trace, rel=1e-7)


@pytest.mark.parametrize("n", [2, 4, 8, 9, 20, 50])
@pytest.mark.parametrize("kind", ["plain", "singular", "semi-definite", "slow", "scaled"])
def test_agrees_with_scipy(n, kind):
    m = 1 + n // 4
    for seed in range(3):
        (A, B), Q, R, units = random_plant(seed, n, m), np.eye(n), np.eye(m), np.ones(n)
        if kind == "singular":
            A[0] = 0
        if kind == "semi-definite":
            Q = np.outer(A[0], A[0])
        if kind == "slow":
            A, B = expm(0.01 * (A - 0.5 * np.eye(n))), 0.01 * B
        if kind == "scaled":
            units = np.logspace(-3, 3, n)
        square = np.outer(units, units)
        S = solve_riccati(A * units / units[:, None], B / units[:, None], Q * square, R).S
        assert_close(S / square, solve_discrete_are(A, B, Q, R), 1e-7)


@pytest.mark.parametrize("n", [1, 3, 12])
@pytest.mark.parametrize("pole", [1 - 1e-8, 1, 1 + 1e-8])
@pytest.mark.parametrize("reach", [1e-6, 1e-8])
def test_a_barely_controllable_mode_on_the_edge_of_stability(n, pole, reach):
    """The other modes have no input, so the slow one's value is the root of a quadratic."""
    random = np.random.default_rng(n)
    turn = np.linalg.qr(random.standard_normal((n, n)))[0]
    A = turn @ np.diag([pole, *random.uniform(-0.9, 0.9, n - 1)]) @ turn.T
    S = solve_riccati(A, reach * turn[:, :1], 1, 1).S
    with decimal.localcontext(prec=40):
        exact = np.vectorize(decimal.Decimal)
        mode, b = exact(turn[:, 0]), decimal.Decimal(reach)
        middle = (mode @ exact(A) @ mode / (mode @ mode)) ** 2 + b**2 - 1
        value = float((middle + (middle**2 + 4 * b**2).sqrt()) / (2 * b**2))
    assert turn[:, 0] @ S @ turn[:, 0] == pytest.approx(value, rel=2e-8)


@pytest.mark.parametrize("n", [1, 3, 8, 9, 20])
def test_agrees_with_fixed_point_iteration(n):
    for seed in range(5):
        plant = *random_plant(seed, n, 2), np.eye(n), np.eye(2), 0.25
        assert_close(solve_riccati(*plant).S, fixed_point(*plant, 1e-13)[0])


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize(("holds", "bursts"), LINKS)
def test_rough_gains_cost_next_to_nothing_more_from_any_warm_start(n, holds, bursts):
    theta, problem, gain, S = posed(n, holds, bursts)
    random, noise = np.random.default_rng(n), np.ones(n)
    for spread in 0, 1, 0.1, 0.01, 3, 0.001, 0:
        model = theta * (1 + spread * random.standard_normal(theta.shape))
        least = riccati.optimal_cost(model, problem, noise, 0 * gain, 0 * S)
        assert riccati.solve_roughly(model, problem, gain, S) == (least < np.inf)
        if least < np.inf:
            assert riccati.gain_cost(model, problem, noise, gain) == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("coupling", [0, 0.9, 1])
def test_rough_solves_find_the_same_edge_of_stability(coupling):
    A, B = np.diag([1.2, 1.3, *np.linspace(-0.9, 0.9, 10)]), np.ones((12, 1))
    Q, limit = (1 - coupling) * np.eye(12) + coupling, 1 / (1.2 * 1.3) ** 2
    theta, gain, S = np.hstack([A, B]), np.zeros((1, 12)), np.zeros((12, 12))
    for share in 0.5, 0.99, 1.001, 0.999, 1.1:
        problem = plain_problem(Q, np.eye(1), p := share * limit)
        assert riccati.solve_roughly(theta, problem, gain, S) == (share < 1)
        closed = A + B @ gain
        growth = np.linalg.eigvals((1 - p) * np.kron(closed, closed) + p * np.kron(A, A))
        assert (np.abs(growth).max() < 1) == (share < 1)


def test_the_error_of_a_rough_gain_does_not_last():
    theta, problem, gain, S = posed(12, False, None)
    for _ in range(30):
        assert riccati.solve_roughly(theta, problem, gain, S)
    best = fixed_point(theta[:, :12], theta[:, 12:], problem.Q, problem.R, 0.2)[1]
    assert gain == pytest.approx(best, abs=1e-6)


def test_unobserved_modes_are_stabilised():
    assert solve_riccati(2, 1, 0, 1).S[0, 0] == pytest.approx(3)
    assert solve_riccati(0.5, 1, 0, 1).S[0, 0] == pytest.approx(0, abs=1e-12)
    for A, B in ([[1.0]], [[1.0]]), ([[1, 1], [0, 1]], [[0], [1]]), ([[0, 1], [-1, 0]], [[0], [1]]):
        S, gain = solve_riccati(A, B, 0, 1)
        assert np.abs(S).max() < 1e-3
        assert np.abs(np.linalg.eigvals(A + B @ gain)).max() < 1


def test_a_faint_input_still_stabilises():
    assert solve_riccati(1.2, 1e-9, 1, 1).S[0, 0] == pytest.approx(0.44e18)


def test_total_loss():
    assert solve_riccati(0.5, 1, 1, 1, 1).S[0, 0] == pytest.approx(4 / 3)
    with pytest.raises(NotStabilizable):
        solve_riccati(1.0, 1, 1, 1, 1)


@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize(("holds", "bursts"), LINKS)
def test_agrees_with_dynamic_programming(n, holds, bursts):
    theta, problem, gain, S = posed(n, holds, bursts)
    (A, B), (Q, R, _, K, *chain) = riccati.dynamics(theta, problem), problem
    E, values, noise = A + B @ K, [Q, Q], np.arange(1.0, n + 1)
    for _ in range(1500):
        G = -np.linalg.solve(R + B.T @ values[0] @ B, B.T @ values[0] @ A)
        F = A + B @ G
        delivered, lost = G.T @ R @ G + F.T @ values[0] @ F, K.T @ R @ K + E.T @ values[1] @ E
        values = [Q + (1 - p) * delivered + p * lost for p in chain]
    J = riccati.optimal_cost(theta, problem, noise, gain, S)
    assert_close(S, values[0])
    np.testing.assert_allclose(gain, G, atol=1e-8)
    assert pytest.approx((0.8 * values[0] + 0.2 * values[1]).diagonal()[:n] @ noise) == J
    assert riccati.gain_cost(theta, problem, noise, G) == pytest.approx(J)
    assert riccati.evaluate(theta, problem, G, S)
    assert_close(S, values[0])

    W, ours = np.diag(np.pad(noise, (0, len(Q) - n))), np.empty_like(S)
    moments = [0 * Q, 0 * Q]
    for _ in range(1500):
        after = F @ moments[0] @ F.T + 0.8 * W, E @ moments[1] @ E.T + 0.2 * W
        lost = chain[0] * after[0] + chain[1] * after[1]
        moments = [sum(after) - lost, lost]
    assert riccati.covariance(theta, problem, noise, G, ours)
    assert_close(ours, sum(moments))


@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize(("holds", "bursts"), LINKS)
def test_gradient_against_finite_differences(n, holds, bursts):
    theta, problem, gain, S = posed(n, holds, bursts)
    noise, gradient = np.arange(1.0, n + 1), np.empty_like(theta)
    riccati.cost_gradient(theta, problem, noise, gain, S, gradient)
    step = 1e-6 * np.random.default_rng(0).standard_normal(theta.shape)
    up, down = (riccati.optimal_cost(theta + s, problem, noise, gain, S) for s in (step, -step))
    assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-4)


@pytest.mark.parametrize("n", [2, 10])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200, 50.0])
def test_wild_values(n, value):
    problem = plain_problem(np.eye(n), np.eye(2), 0.2)
    theta, gain, S = np.hstack(random_plant(0, n, 2)), np.full((2, n), value), np.zeros((n, n))
    assert not riccati.evaluate(theta, problem, gain, S)
    assert riccati.solve(theta, problem, gain, S)
    before = gain.copy(), S.copy()
    theta[0, 0] = value
    assert not riccati.solve(theta, problem, gain, S)
    np.testing.assert_equal((gain, S), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.full((2, 2), np.nan)}, "A: expected finite"),
        ({"B": np.array([[np.inf], [1.0]])}, "B: expected finite"),
        ({"B": np.ones((3, 1))}, "B: expected a 2×1"),
        ({"Q": np.array([[1.0, 0.5], [0.0, 1.0]])}, "Q: expected a symmetric"),
        ({"Q": np.diag([1.0, -1.0])}, "Q: expected a positive semi-definite"),
        ({"R": np.zeros((1, 1))}, "R: expected a positive definite"),
        ({"drop_rate": 20}, "write 0.2"),
        ({"drop_rate": 0.8, "mean_burst_length": 2}, "at least 4"),
        ({"on_drop": "keep"}, "on_drop"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"A": np.eye(2) / 2, "B": np.ones((2, 1)), "Q": np.eye(2), "R": np.eye(1)}
    with pytest.raises(InputError, match=message):
        solve_riccati(**good | change)


def test_failure_says_why():
    with pytest.raises(NotStabilizable, match=r"0\.410914"):
        solve_riccati(*TWO_POLES, 1, 1, 0.42)
    with pytest.raises(NotStabilizable, match=r"3\.27273"):
        solve_riccati(1.2, 1, 1, 1, 0.1, mean_burst_length=4)
    with pytest.raises(NotStabilizable, match="even without drops"):
        solve_riccati([[0.6, 0.8], [-0.8, 0.6]], [0, 0], 1, 1)
