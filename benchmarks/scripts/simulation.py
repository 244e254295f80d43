"""Scripts that step a physical or biological system through time."""

from typing import Any

import numpy as np

from benchmarks.scripts.script import Inputs, Results, Run


def epidemic(inputs: Inputs) -> Run:
    """Runge-Kutta steps of many SEIR models, whose derivatives are stacked."""
    towns, steps = inputs.size(50_000, 7), inputs.size(300, 3)
    infected = inputs.uniform(0.001, 0.02, towns)
    initial = np.stack([1 - 2 * infected, infected, infected, 0 * infected])
    contact_rates = inputs.uniform(0.2, 0.6, towns)

    def run(xp: Any) -> Results:
        state, beta, dt = xp.asarray(initial), xp.asarray(contact_rates), 0.25

        def derivative(state: Any) -> Any:
            susceptible, exposed, infectious, _ = state
            infections = beta * susceptible * infectious
            onsets, recoveries = exposed / 5.2, infectious / 7
            return xp.stack([-infections, infections - onsets, onsets - recoveries, recoveries])

        peak = xp.zeros(towns, dtype=xp.float32)
        for _ in range(steps):
            k1 = derivative(state)
            k2 = derivative(state + 0.5 * dt * k1)
            k3 = derivative(state + 0.5 * dt * k2)
            k4 = derivative(state + dt * k3)
            state = state + dt * (k1 + 2 * (k2 + k3) + k4) / 6
            peak = xp.maximum(peak, state[2])
        return state, peak

    return run


def antenna(inputs: Inputs) -> Run:
    """Maxwell's equations on a Yee grid: stencils in place, and a source at one cell."""
    side, steps = inputs.size(800, 10), inputs.size(1200, 4)
    permittivity = inputs.uniform(1, 2, side - 2, side - 2)

    def run(xp: Any) -> Results:
        gain = 0.5 / xp.asarray(permittivity)
        ez = xp.zeros((side, side), dtype=xp.float32)
        hx = xp.zeros((side, side - 1), dtype=xp.float32)
        hy = xp.zeros((side - 1, side), dtype=xp.float32)
        for step in range(steps):
            hx -= 0.5 * (ez[:, 1:] - ez[:, :-1])
            hy += 0.5 * (ez[1:] - ez[:-1])
            curl = hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1]
            ez[1:-1, 1:-1] += gain * curl
            ez[side // 2, side // 3] += float(np.sin(0.1 * step))
        return (ez,)

    return run


def star_cluster(inputs: Inputs) -> Run:
    """Gravity between all pairs of bodies, written as one large broadcast."""
    bodies, steps = inputs.size(4096, 12), inputs.size(30, 2)
    positions, velocities = inputs.normal(bodies, 3), 0.3 * inputs.normal(bodies, 3)
    masses = inputs.uniform(0.5, 1.5, bodies) / bodies

    def run(xp: Any) -> Results:
        position, velocity, mass = map(xp.asarray, (positions, velocities, masses))
        for _ in range(steps):
            apart = position[None, :, :] - position[:, None, :]
            pull = mass * ((apart**2).sum(axis=2) + 0.01) ** -1.5
            velocity = velocity + 0.01 * (apart * pull[:, :, None]).sum(axis=1)
            position = position + 0.01 * velocity
        return position, velocity

    return run


def reaction_network(inputs: Inputs) -> Run:
    """Chemical kinetics with an array for each species. A full-size step has 1,280 operations."""
    cells, species = inputs.size(20_000, 5), inputs.size(40, 5)
    count, steps = inputs.size(200, 6), inputs.size(20, 2)
    initial = inputs.uniform(0.1, 1, species, cells)
    reactions = inputs.integers(0, species, count, 4).tolist()
    constants = inputs.uniform(0.1, 2, count).tolist()

    def run(xp: Any) -> Results:
        amounts = [xp.asarray(row) for row in initial]
        for _ in range(steps):
            change: list[Any] = [0.0] * species
            for (a, b, c, d), constant in zip(reactions, constants, strict=True):
                rate = constant * amounts[a] * amounts[b]
                change[a] = change[a] - rate
                change[b] = change[b] - rate
                change[c] = change[c] + rate
                change[d] = change[d] + rate
            amounts = [x + 0.005 * dx for x, dx in zip(amounts, change, strict=True)]
        return (xp.stack(amounts),)

    return run


def option_book(inputs: Inputs) -> Run:
    """Black-Scholes prices in many scenarios, on arrays so large that the device is the limit."""
    options, scenarios = inputs.size(16_000_000, 20), inputs.size(60, 3)
    strikes, years = inputs.uniform(60, 140, options), inputs.uniform(0.1, 3, options)

    def run(xp: Any) -> Results:
        def normal_cdf(x: Any) -> Any:
            return 0.5 * (1 + xp.tanh(0.79788456 * (x + 0.044715 * x * x * x)))

        strike, expiry, values = xp.asarray(strikes), xp.asarray(years), []
        for scenario in range(scenarios):
            spot, volatility = 85 + 0.5 * scenario, 0.35 - 0.002 * scenario
            spread = volatility * xp.sqrt(expiry)
            d1 = (xp.log(spot / strike) + (0.03 + volatility**2 / 2) * expiry) / spread
            discounted = strike * xp.exp(-0.03 * expiry)
            values.append(xp.mean(spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)))
        return (xp.stack(values),)

    return run


SCRIPTS = [epidemic, antenna, star_cluster, reaction_network, option_book]
