"""python reports/pa-ewc-tables/reproduce.py OUT study=STUDY data_root=DATA [key=value ...]

Tunes every method alike, runs PA-EWC's comparisons, and writes them to OUT beside the published
figures. The same command resumes.
"""

import sys
from pathlib import Path

import pandas as pd
import yaml
from matplotlib.figure import Figure

import orchestrator

PUBLISHED = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text())
FIRST = "kvasir>isic>cxr>busi>camus"
EWCS = ["ewc", "self_adaptive_ewc", "pa_ewc"]
UNTUNED = ["sequential", *EWCS]
# For each method, one setting at three multiples of the study's value. One run's final validation
# Dice chooses among them.
TUNED = {
    **dict.fromkeys(["individual", "joint", "sequential"], ("lr_scale", [0.3, 1, 3])),
    **dict.fromkeys(EWCS, ("w_ewc", [0.01, 0.1, 1])),
    "lwf": ("w_lwf", [0.01, 0.1, 1]),
    "replay": ("w_replay", [0.3, 1, 3]),
    "derpp": ("alpha", [0.01, 0.1, 1]),
    "packnet": ("prune", [0.8, 1, 1.2]),
    "progressive": ("lr_scale", [0.3, 1, 3]),
    **dict.fromkeys(["lora", "clip_adapter", "moe_adapters"], ("lr_scale", [0.5, 2, 8])),
    "zscl": ("w_anchor", [0.1, 1, 10]),
}
HEAD = """# PA-EWC's tables

{} Made with `{}`.

- Test scores are in points: the mean ± the standard deviation over seeds. The paper's are in
  brackets, for CLIPSeg on the whole data sets, with CheXlocalize as `cxr`.
- Eq. 12 sums the drops from the peak, but the paper's Table 3 calls its figure an average. So
  "forgetting" is that sum over the four tasks that can drop, divided by four.
- `individual`'s parameters are those of five models, and the paper's of one.
- The paper gives sequential training's forgetting as 35.7 in Table 3 and 15.2 in Fig. 2, whose
  measure it does not define. So compare only the ranking with Fig. 2. There `w_ewc` is the one
  tuned with adaptive prompts.
- All prompts but the basic ones can hint at the true mask, which also shows in Fig. 2's final Dice.
- "Untuned" is the study's learning rate, and the paper's `w_ewc=10`.
"""


def main(out, arguments):
    def run(**settings):
        fixed = {"orders": "paper", "prompts": {"tier": "adaptive"}}
        results = orchestrator.run(None, *arguments, **{**fixed, **settings})
        if (results.out / "failures.txt").exists() and "space" not in settings:
            sys.exit(f"Stages failed: see {results.out}")
        return results

    study = yaml.safe_load((run(methods=list(TUNED), dry_run=True).out / "study.yaml").read_text())
    if "dry_run=true" in map(str.lower, arguments):
        sys.exit("That was the plan of the main comparison. The tuning and Fig. 2 come on top.")
    tuning, best = [], {}
    for method, (name, factors) in TUNED.items():
        values = [float(f"{each * study[method][name]:.3g}") for each in factors]
        space = {"mode": "grid", "settings": {name: values}}
        points = run(methods=[method], orders=FIRST, seeds=[43], space=space).table("points")
        best[method] = {name: (value := values[points.objective.idxmax()])}
        dice = (f"{each:.1f}".replace("nan", "failed") for each in points.objective)
        tried = ", ".join(f"{each:g}: {found}" for each, found in zip(values, dice, strict=True))
        edge = "" if value == values[1] else ", at the edge"
        tuning.append([f"`{method}`", f"`{name}={value:g}`{edge}", tried])
    compared = run(methods=list(TUNED), **best)
    untuned = run(methods=UNTUNED, orders=FIRST, **{each: {"w_ewc": 10} for each in EWCS})
    prompted = {
        tier: run(methods=["pa_ewc"], prompts={"tier": tier}, pa_ewc=best["pa_ewc"])
        for tier in ("basic", "comprehensive")
    }

    out.mkdir(parents=True, exist_ok=True)
    sections = {
        "Table 3: every method, over the five orders": table_3(compared),
        "Table 4: each task's drop from its peak": table_4(compared),
        f"Table 5: final Dice on {FIRST}": table_5(compared, untuned),
        "Fig. 2: forgetting by prompts": figure_2(compared, prompted, out / "prompts.png"),
        "Tuning": markdown(["method", "chosen", "validation Dice of each value"], tuning),
    }
    head = HEAD.format(
        study["description"], " ".join(x for x in arguments if "data_root=" not in x)
    )
    text = "".join(f"\n## {title}\n\n{table}\n" for title, table in sections.items())
    (out / "tables.md").write_text(head + text, encoding="utf-8")
    print(f"Tables   {out / 'tables.md'}; the comparison's report is in {compared.out}")


def table_3(results):
    runs = runs_of(results).merge(results.table("costs"))
    rows = []
    for method, own in runs.groupby("method", sort=False):
        dice, forgetting, hours, millions = PUBLISHED["table_3"].get(method, [None] * 4)
        rows.append(
            [
                f"`{method}`",
                cell(own, "final", dice),
                cell(own, "forgetting", forgetting),
                cell(own, "forgetting_rate"),
                f"{own.seconds.mean():.0f} s" + (f" ({hours} h)" if hours else ""),
                f"{own.cpu_seconds.mean():.0f} s",
                f"{own.parameters.mean():,.0f}" + (f" ({millions:g} M)" if millions else ""),
                f"{own.trained_parameters.mean():,.0f}",
            ]
        )
    scores = ["method", "final Dice", "forgetting", "eq. 12's sum"]
    return markdown(
        [*scores, "time of a run", "processor time", "parameters", "most trained in a task"], rows
    )


def table_4(results):
    scores, tasks = dice_of(results), PUBLISHED["table_4"]["tasks"]
    rows = []
    for order, methods in PUBLISHED["table_4"]["orders"].items():
        for method, published in methods.items():
            own = scores[(scores.order == order) & (scores.method == method)]
            cells = []
            for task, theirs in zip(tasks, published, strict=True):
                if order.endswith(f">{task}"):  # Nothing is learned after it.
                    cells.append(f"last ({theirs:.1f})")
                    continue
                since = own[(own.task == task) & (own.step > order.split(">").index(task))]
                curves = since.pivot(index="seed", columns="step", values="value")
                drops = (curves.max(axis=1) - curves.iloc[:, -1]).rename("drop").reset_index()
                cells.append(cell(drops, "drop", theirs))
            rows.append([order, f"`{method}`", *cells])
    return markdown(["order", "method", *tasks], rows)


def table_5(tuned, untuned):
    tasks, rows = FIRST.split(">"), []
    for results, methods, remark in (
        (tuned, PUBLISHED["table_5"], ""),
        (untuned, UNTUNED, ", untuned"),
    ):
        last = dice_of(results).query("order == @FIRST and step == 5")
        for method in methods:
            own, published = last[last.method == method], PUBLISHED["table_5"][method]
            pairs = zip(tasks, published, strict=True)
            cells = [cell(own[own.task == task], "value", theirs) for task, theirs in pairs]
            rows.append([f"`{method}`{remark}", *cells])
    return markdown(["method", *tasks], rows)


def figure_2(compared, prompted, picture):
    runs = runs_of(compared)
    arms = {
        "sequential": runs[runs.method == "sequential"],
        "adaptive": runs[runs.method == "pa_ewc"],
    }
    arms |= {tier: runs_of(results) for tier, results in prompted.items()}
    names = ["sequential, adaptive", *(f"PA-EWC, {tier}" for tier in list(arms)[1:])]
    seeds = pd.DataFrame({k: v.groupby("seed").forgetting.mean() for k, v in arms.items()})
    theirs = [PUBLISHED["figure_2"][arm] for arm in arms]

    figure = Figure(figsize=(5, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.errorbar(
        seeds.mean(), names, xerr=seeds.std(), fmt="o", color="#0072B2", label="ours, ± sd"
    )
    axes.plot(theirs, names, "D", color="#D55E00", fillstyle="none", label="published")
    axes.set(xlabel="forgetting (Dice points)", ylim=(3.5, -0.5))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(picture, dpi=200)
    rows = [
        [name, cell(own, "forgetting", value), cell(own, "final")]
        for name, own, value in zip(names, arms.values(), theirs, strict=True)
    ]
    table = markdown(["method and prompts", "forgetting", "final Dice"], rows)
    return f"![Forgetting by prompts]({picture.name})\n\n{table}"


def runs_of(results):
    runs = results.table("runs")
    return runs.assign(forgetting=runs.forgetting_rate / 4)


def dice_of(results):
    return results.scores.query("split == 'test' and metric == 'dice'")


def cell(rows, column, published=None):
    seeds = rows.groupby("seed")[column].mean()
    return f"{seeds.mean():.1f} ± {seeds.std():.1f}" + (
        "" if published is None else f" ({published:.1f})"
    )


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    if len(sys.argv) < 3 or "=" in sys.argv[1]:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
