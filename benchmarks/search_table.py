"""Replay the default strategy on a table of trained networks, beside Optuna's samplers.

python benchmarks/search_table.py TABLE --latency COLUMN --budget-ms 5 --max-params-m 0.5 \\
    --floor 80
"""

import argparse
import json
import math
import statistics
import sys
import warnings
from dataclasses import dataclass, field

import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution

from harness.search.guided import Guided
from harness.search.pareto import hypervolume
from harness.search.plain import optuna_sampler
from harness.search.space import Dimension, Space
from harness.search.strategy import Candidate, Goal

SHORT_COST = 0.06
TARGETS = (95, 99)
PEERS = ("tpe", "nsga2", "gp")


@dataclass(frozen=True)
class Row:
    latency_ms: float
    loads: tuple[float, float]
    short: float
    full: float

    @property
    def failed(self) -> bool:
        return math.isnan(self.latency_ms + self.short + self.full)

    @property
    def fits(self) -> bool:
        return not self.failed and max(self.loads) <= 1


@dataclass(frozen=True)
class Problem:
    choices: dict[str, list[str]]
    rows: dict[tuple[str, ...], Row]
    goal: Goal
    true_volume: float

    def row(self, params: dict[str, str]) -> Row:
        absent = Row(math.nan, (math.nan, math.nan), math.nan, math.nan)
        return self.rows.get(tuple(params[key] for key in self.choices), absent)


@dataclass
class Ledger:
    """What one seed has spent, and what it had spent on reaching each target."""

    problem: Problem
    trainings: float = 0
    measurements: int = 0
    share: float = 0
    points: list[tuple[float, float]] = field(default_factory=list)
    reached: dict[str, float] = field(default_factory=dict)

    def train_fully(self, row: Row) -> None:
        self.trainings += 1
        if row.fits:
            self.points.append((row.latency_ms, row.full))
        goal = self.problem.goal
        self.share = hypervolume(self.points, goal.limit_ms, goal.floor) / self.problem.true_volume
        for target in TARGETS:
            if self.share >= target / 100:
                self.reached.setdefault(f"trainings_to_{target}", self.trainings)
                self.reached.setdefault(f"measurements_to_{target}", self.measurements)

    def may_go_on(self, max_measurements: int) -> bool:
        return self.measurements < max_measurements and self.share < max(TARGETS) / 100


def read_problem(options: argparse.Namespace) -> Problem:
    table = pd.read_csv(options.table)
    keys = options.parameters or list(table.select_dtypes(exclude="number"))
    columns = table[[options.latency, options.size, options.short, options.full]]
    rows = {
        key: Row(ms, (ms / options.budget_ms, size / options.max_params_m), short, full)
        for key, (ms, size, short, full) in zip(
            map(tuple, table[keys].to_numpy().tolist()), columns.to_numpy().tolist(), strict=True
        )
    }
    points = [(row.latency_ms, row.full) for row in rows.values() if row.fits]
    volume = hypervolume(points, options.budget_ms, options.floor)
    if not volume:
        sys.exit("No row fits the budget and beats the floor.")
    choices = {key: sorted(table[key].unique().tolist()) for key in keys}
    return Problem(choices, rows, Goal(options.budget_ms, options.floor), volume)


def replay_guided(problem: Problem, seed: int, max_measurements: int) -> Ledger:
    dimensions = [Dimension(k, CategoricalDistribution(v)) for k, v in problem.choices.items()]
    strategy = Guided(Space(("model",), tuple(dimensions)), problem.goal, seed)
    ledger, candidates, closing = Ledger(problem), [], False
    while ledger.share < max(TARGETS) / 100:
        if picked := strategy.pick(candidates, closing):
            candidate = candidates[picked[0]]
            row = problem.row(candidate.point.params)
            if picked[1] == 0:
                candidate.short_score = row.short
                ledger.trainings += SHORT_COST
            else:
                candidate.full_score = row.full
                ledger.train_fully(row)
        elif closing:
            break
        elif ledger.may_go_on(max_measurements) and (point := strategy.propose(candidates)):
            row = problem.row(point.params)
            ledger.measurements += 1
            measured = Candidate(point, row.latency_ms, row.loads)
            candidates.append(Candidate(point, failed=True) if row.failed else measured)
        else:
            closing = True
    return ledger


def replay_peer(name: str, problem: Problem, seed: int, max_trials: int) -> Ledger:
    """Plain Optuna. In its favour, neither a repeat nor a failed build costs a training."""
    study = optuna.create_study(
        directions=["maximize", "minimize"], sampler=optuna_sampler(name, seed)
    )
    ledger, seen = Ledger(problem), set()
    for _ in range(max_trials):
        trial = study.ask()
        params = {key: trial.suggest_categorical(key, v) for key, v in problem.choices.items()}
        row = problem.row(params)
        loads = (11, 1) if row.failed else row.loads
        trial.set_constraint("latency", loads[0] - 1)
        trial.set_constraint("size", loads[1] - 1)
        study.tell(
            trial, (0, 10 * problem.goal.limit_ms) if row.failed else (row.full, row.latency_ms)
        )
        if tuple(params.values()) not in seen:
            seen.add(tuple(params.values()))
            ledger.measurements += 1
            if not row.failed:
                ledger.train_fully(row)
        if not ledger.may_go_on(max_trials):
            break
    return ledger


def summarise(ledgers: list[Ledger]) -> dict[str, object]:
    """Medians over seeds. A seed that never got there is infinite, and infinity prints as null."""
    summary: dict[str, object] = {}
    for target in TARGETS:
        for cost in (f"trainings_to_{target}", f"measurements_to_{target}"):
            median = statistics.median(one.reached.get(cost, math.inf) for one in ledgers)
            summary[cost] = round(median, 1) if median < math.inf else None
        summary[f"seeds_at_{target}"] = sum(one.share >= target / 100 for one in ledgers)
    summary["final_share"] = round(statistics.median(one.share for one in ledgers), 4)
    summary["final_trainings"] = round(statistics.median(one.trainings for one in ledgers), 1)
    return summary


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--latency", required=True, metavar="COLUMN")
    parser.add_argument("--size", default="params_m", metavar="COLUMN")
    parser.add_argument("--short", default="acc_12", metavar="COLUMN")
    parser.add_argument("--full", default="acc_200", metavar="COLUMN")
    parser.add_argument("--parameters", nargs="+", help="default: the columns that hold text")
    parser.add_argument("--budget-ms", type=float, required=True)
    parser.add_argument("--max-params-m", type=float, required=True)
    parser.add_argument("--floor", type=float, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--measurements", type=int, default=500, help="our limit for each seed")
    parser.add_argument("--peer-trials", type=int, default=600)
    parser.add_argument("--gp-trials", type=int, default=150, help="GPSampler is slow")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    problem = read_problem(options)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    ours = summarise([replay_guided(problem, seed, options.measurements) for seed in seeds])
    peers = {}
    for name in () if options.no_peers else PEERS:
        print(f"Replaying {name}", file=sys.stderr)
        trials = options.gp_trials if name == "gp" else options.peer_trials
        peers[name] = summarise([replay_peer(name, problem, seed, trials) for seed in seeds])
    best_peer = min(filter(None, (peer["trainings_to_95"] for peer in peers.values())), default=0)
    spent = ours["trainings_to_95"]
    ratio = round(spent / best_peer, 3) if spent and best_peer else None
    if options.json:
        extras = {"true_hypervolume": problem.true_volume, "share_of_best_peer": ratio}
        print(json.dumps(ours | extras | {"peers": peers}, indent=2))
    else:
        print(pd.DataFrame({"fireharness": ours} | peers).to_string())
        print(f"Our training to 95%, as a share of the best peer's: {ratio}")


if __name__ == "__main__":
    main()
