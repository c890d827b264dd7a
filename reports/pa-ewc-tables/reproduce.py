"""python reports/pa-ewc-tables/reproduce.py OUT study=STUDY data_root=DATA [key=value ...]

Tunes every method alike, runs PA-EWC's comparisons, and writes them to OUT beside the published
figures. `orders=` is the paper's five unless it is given. The same command resumes.
"""

import sys
from pathlib import Path

import pandas as pd
import yaml

import orchestrator
from orchestrator.statistics import compare, split_into_arms, summarise

PUBLISHED = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text())
FIRST = "kvasir>isic>cxr>busi>camus"
UNTUNED = "sequential_untuned"
EWCS = ["ewc", "self_adaptive_ewc", "pa_ewc"]
NEED_A_WHOLE_MODEL = ["lora", "clip_adapter", "moe_adapters", "zscl"]
THIRDS, TENTHS = [0.1, 0.3, 1, 3, 10], [0.01, 0.1, 1, 10, 100]
# For each method, one setting at five multiples of the study's value. The middle three are tried,
# and an outer one only if its neighbour wins. One run's final validation Dice chooses. A lower
# learning rate alone reduces forgetting, so a method that tunes something else does so twice: at
# the study's rate, and at the one that sequential training chose.
TUNED = {
    **dict.fromkeys(["sequential", "individual", "joint"], ("lr_scale", THIRDS)),
    **dict.fromkeys(EWCS, ("w_ewc", [0.001, 0.01, 0.1, 1, 10])),
    "lwf": ("w_lwf", TENTHS),
    "replay": ("w_replay", THIRDS),
    "derpp": ("alpha", [0.001, 0.01, 0.1, 1, 10]),
    "packnet": ("prune", [0.6, 0.8, 1, 1.2, 1.28]),
    "progressive": ("lr_scale", THIRDS),
    **dict.fromkeys(["lora", "clip_adapter", "moe_adapters"], ("lr_scale", [0.125, 0.5, 2, 8, 32])),
    "zscl": ("w_anchor", TENTHS),
}
HEAD = """# PA-EWC's tables

{} Made with `{}`.

- Scores are on test data, in points. Round brackets hold 95% intervals over the orders and seeds.
- Square brackets hold the paper's figures, for CLIPSeg on the whole data sets, with
  CheXlocalize as `cxr`.
- Eq. 12 sums the drops from the peak, but the paper's Table 3 calls its figure an average. So
  "forgetting" is that sum over the four tasks that can drop, divided by four.
- `mean_mask` never sees the image. `individual`'s parameters are those of five models, and the
  paper's of one.
"""
HINTS = "- **The test prompts are measured from the true masks**, so Dice is overstated.\n"


def main(out, arguments):
    def run(*others, **settings):
        results = orchestrator.run(None, "orders=paper", *arguments, *others, **settings)
        if (results.out / "failures.txt").exists() and "space" not in settings:
            sys.exit(f"Stages failed: see {results.out}")
        return results

    def study_of(methods):
        return yaml.safe_load((run(methods=methods, dry_run=True).out / "study.yaml").read_text())

    methods = list(TUNED)
    if study_of(["sequential"])["model"]["name"] == "frozen":
        methods = [method for method in methods if method not in NEED_A_WHOLE_MODEL]
    study = study_of(methods)
    prompts = study["prompts"]
    scored_tier = prompts["tier"] if prompts["eval"] == "same" else prompts["eval"]
    hints = "" if scored_tier in ("name", "basic", "medical") else HINTS
    if "dry_run=true" in map(str.lower, arguments):
        sys.exit("That was the plan of the main comparison. The tuning and Fig. 2 come on top.")

    tuning, best = [], {}
    for method in methods:
        rates = {study[method]["lr_scale"]}
        if TUNED[method][0] != "lr_scale":
            rates.add(best["sequential"]["lr_scale"])
        best[method], rows = tune(run, method, study[method], sorted(rates))
        tuning += rows
    compared = run(methods=["mean_mask", *methods], compare_with="pa_ewc", **best)
    untuned = run(methods=["sequential"], metrics=[])
    prompted = {
        tier: run(f"prompts.tier={tier}", methods=["pa_ewc"], metrics=[], pa_ewc=best["pa_ewc"])
        for tier in ("adaptive", "basic", "comprehensive")
    }

    sections = {
        "Table 3: every method": table_3(compared, untuned),
        "Table 4: each task's drop from its peak": table_4(compared),
        "Table 5: each task's final Dice": table_5(compared),
        "Outlines and empty masks": other_metrics(compared),
        "Fig. 2: PA-EWC by the prompts that it is trained on": figure_2(compared, prompted),
        "PA-EWC's factors, over all its consolidations": factors(compared),
        "Tuning": markdown(["method", "chosen", "validation Dice of each value"], tuning),
    }
    places = ("data_root=", "store=")
    shown = " ".join(argument for argument in arguments if not argument.startswith(places))
    text = "".join(f"\n## {title}\n\n{table}\n" for title, table in sections.items() if table)
    out.mkdir(parents=True, exist_ok=True)
    (out / "tables.md").write_text(
        HEAD.format(study["description"], shown) + hints + text, encoding="utf-8"
    )
    compared.table("runs").round(2).to_csv(out / "runs.csv", index=False)
    print(f"Tables   {out / 'tables.md'}; the comparison's report is in {compared.out}")


def tune(run, method, defaults, rates):
    """The method's chosen settings, and its rows in the table of the tuning."""
    name, multiples = TUNED[method]
    grid = [float(f"{multiple * defaults[name]:.3g}") for multiple in multiples]

    def validation_dice(rate, values):
        one_run = {"methods": [method], method: {"lr_scale": rate}, "orders": FIRST, "seeds": [43]}
        results = run(**one_run, metrics=[], space={"mode": "grid", "settings": {name: values}})
        dice = pd.Series(results.table("points").objective.to_numpy(), values)
        if dice.isna().all():
            sys.exit(f"{method} failed at every {name}: see {results.out}")
        return dice

    by_rate = {}
    for rate in rates:
        dice = validation_dice(rate, grid[1:4])
        if dice.idxmax() != grid[2]:
            dice = validation_dice(rate, grid[:4] if dice.idxmax() == grid[1] else grid[1:])
        by_rate[rate] = dice
    best_rate, value = map(float, pd.concat(by_rate).idxmax())
    edge = ", still at the edge" if value in (grid[0], grid[-1]) else ""
    rows = [
        [
            f"`{method}`" if name == "lr_scale" else f"`{method}`, `lr_scale={rate:g}`",
            f"`{name}={value:g}`{edge}" if rate == best_rate else "",
            ", ".join(f"{at:g}: {got:.1f}".replace("nan", "failed") for at, got in dice.items()),
        ]
        for rate, dice in by_rate.items()
    ]
    return {"lr_scale": best_rate, name: value}, rows


def table_3(results, untuned):
    scores = pd.concat([results.scores, untuned.scores.assign(method=UNTUNED)])
    means, leads = estimates(scores, "pa_ewc")
    costs = pd.concat([results.table("costs"), untuned.table("costs").assign(method=UNTUNED)])
    costs = costs.groupby("method").mean(numeric_only=True)
    rows = []
    for method in scores.method.unique():
        dice, forgetting, hours, millions = PUBLISHED["table_3"].get(method, [None] * 4)
        cost = costs.loc[method].fillna(0)
        rows.append(
            [
                "`sequential`, untuned" if method == UNTUNED else f"`{method}`",
                means[method, "final"] + published(dice),
                leads.get((method, "final"), ""),
                means[method, "forgetting_rate"] + published(forgetting),
                leads.get((method, "forgetting_rate"), ""),
                f"{cost.cpu_seconds:.0f} s" + published(hours, " h"),
                f"{cost.parameters:,.0f}" + published(millions, " M"),
            ]
        )
    header = ["method", "final Dice", "less PA-EWC's", "forgetting", "less PA-EWC's"]
    table = markdown([*header, "processor time of a run", "parameters"], rows)
    return f"{table}\n\nThe intervals of each column of differences hold together at 95%."


def table_4(results):
    """Empty unless the paper's orders were run."""
    scores, tasks = on_test(results, "dice"), PUBLISHED["table_4"]["tasks"]
    if not set(PUBLISHED["table_4"]["orders"]) <= set(scores.order):
        return ""
    rows = []
    for order, methods in PUBLISHED["table_4"]["orders"].items():
        for method, figures in methods.items():
            own = scores[(scores.order == order) & (scores.method == method)]
            cells = []
            for task, theirs in zip(tasks, figures, strict=True):
                since = own[(own.task == task) & (own.step > order.split(">").index(task))]
                curves = since.pivot(index="seed", columns="step", values="value")
                drop = (curves.max(axis=1) - curves.iloc[:, -1]).mean()
                is_last = order.endswith(f">{task}")  # Nothing is learned after it.
                cells.append(("last" if is_last else f"{drop:.1f}") + published(theirs))
            rows.append([order, f"`{method}`", *cells])
    return markdown(["order", "method", *tasks], rows)


def table_5(results):
    """On the paper's one order if every seed ran it, and otherwise as a mean over the orders."""
    tasks, last = FIRST.split(">"), on_test(results, "dice").query("step == 5")
    is_papers = set(last.seed[last.order == FIRST]) == set(last.seed)
    if is_papers:
        last = last[last.order == FIRST]
    rows = []
    for method, own in last.groupby("method", sort=False):
        figures = PUBLISHED["table_5"].get(method) if is_papers else None
        pairs = zip(own.groupby("task").value.mean()[tasks], figures or [None] * 5, strict=True)
        rows.append([f"`{method}`", *(f"{ours:.1f}{published(theirs)}" for ours, theirs in pairs)])
    over = f"the seeds, on {FIRST}" if is_papers else "the orders"
    return f"{markdown(['method', *tasks], rows)}\n\nThese are means over {over}."


def other_metrics(results):
    """Final scores, each as a mean over the tasks that have it."""
    names = {
        "surface_dice": "surface Dice",
        "hd95": "HD95 in pixels",
        "false_negatives": "targets missed, %",
        "dice_non_empty": "Dice without the empty masks",
        "false_alarms": "false alarms on empty masks, %",
    }
    last = results.scores.query("split == 'test' and step == 5")
    means = last.pivot_table("value", "method", "metric", sort=False)
    means = means[[metric for metric in names if metric in means]]
    rows = [[f"`{method}`", *map("{:.1f}".format, row)] for method, row in means.iterrows()]
    with_empty = ", ".join(last.task[last.metric == "false_alarms"].unique())
    table = markdown(["method", *map(names.get, means)], rows)
    if "hd95" in means:
        table += (
            "\n\nHD95 is at the size of the mask's file. A missed target counts as its diagonal."
        )
    if with_empty:
        table += f"\n\nThe last two columns are of the tasks that have empty masks: {with_empty}."
    return table


def figure_2(compared, prompted):
    tables = [results.scores.assign(method=tier) for tier, results in prompted.items()]
    baselines = compared.scores.query("method in ('mean_mask', 'sequential')")
    means, leads = estimates(pd.concat([*tables, baselines]), "adaptive")
    rows = [
        [
            f"PA-EWC, {arm}" if arm in prompted else f"`{arm}`",
            means[arm, "forgetting_rate"] + published(PUBLISHED["figure_2"].get(arm)),
            leads.get((arm, "forgetting_rate"), ""),
            means[arm, "final"],
        ]
        for arm in [*prompted, "sequential", "mean_mask"]
    ]
    return (
        markdown(["prompts", "forgetting", "less the adaptive prompts'", "final Dice"], rows)
        + "\n\nThe paper does not define this figure's measure, so compare only the ranking. "
        "`w_ewc` was tuned with the study's own prompts."
    )


def factors(results):
    stages = results.table("stages").query("kind == 'consolidate' and name == 'pa_ewc'")
    names = {
        "stability_min": "stability `S`, the lowest of any weight",
        "stability_max": "stability `S`, the highest",
        "similarity": "task similarity `A`",
        "complexity_factor": "`1 + C/C_max`",
    }
    for group in ("visual", "spatial", "medical"):
        names[f"share_{group}"] = f"share of the weights that are {group}"
    for group in ("visual", "spatial", "medical"):
        names[f"weight_{group}"] = f"factor of the {group} group, where it has members"
    quantiles = stages.reindex(columns=list(names)).quantile([0, 0.25, 0.5, 0.75, 1])
    rows = [[text, *map("{:.3g}".format, quantiles[name])] for name, text in names.items()]
    return markdown(["factor", "lowest", "25%", "median", "75%", "highest"], rows)


def estimates(scores, control):
    """Each method's means, and its differences from the control, as text by method and score."""
    arms, scales = split_into_arms(scores, "dice"), {"final": 1, "forgetting_rate": 1 / 4}
    means, leads = {}, {}
    for row in summarise(arms).query("score in @scales").itertuples():
        means[row.method, row.score] = interval(scales[row.score], row.mean, row.low, row.high)
    for row in compare(arms, list(scales), compare_with=control).itertuples():
        is_higher = (row.better != control) == (row.score == "final")
        scale = scales[row.score] * (1 if is_higher else -1)
        method = row.worse if row.better == control else row.better
        leads[method, row.score] = interval(scale, row.difference, row.low, row.high)
    return means, leads


def interval(scale, mean, *ends):
    low, high = sorted(scale * end for end in ends)
    return f"{scale * mean:.1f}" + (f" ({low:.1f} to {high:.1f})" if high - low > 0.01 else "")


def published(figure, unit=""):
    return "" if figure is None else f" [{figure:.1f}{unit}]"


def on_test(results, metric):
    return results.scores.query("split == 'test' and metric == @metric")


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    if len(sys.argv) < 3 or "=" in sys.argv[1]:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
