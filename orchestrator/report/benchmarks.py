"""The report of several benchmarks. Methods are compared within each, and never across them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from orchestrator.report.exhibits import Exhibits
from orchestrator.report.extras import Extras
from orchestrator.report.findings import Findings
from orchestrator.report.formats import Table, cells_of, fixed, listing
from orchestrator.report.main_tables import Column, by_method, headed
from orchestrator.report.metrics import Metric
from orchestrator.report.narrator import Narration, for_terminal
from orchestrator.report.page import Report
from orchestrator.report.verdict import trivial_winner
from orchestrator.results.about import About
from orchestrator.results.tables import stacked
from trainables import sign_of

NO_SCORE = "no score"
LIMITS = (
    "Each benchmark's tests are corrected for its own comparisons, and not for the other "
    "benchmarks'. Its own page says what else its numbers do not cover.",
)


class Overview:
    """The final scores, with a row for each method and a column for each benchmark."""

    def __init__(self, findings: Mapping[str, Findings]) -> None:
        self.findings = {own.about.labels.get(name, name): own for name, own in findings.items()}
        self.columns, self.references, self.methods = {}, set(), {}
        varied = _varied_settings(findings)
        for name, own in self.findings.items():
            rows = {}
            for method in own.listed:
                settings = {key: method.settings.get(key) for key in varied[method.name]}
                label = replace(method, settings=settings).label
                row = rows[method.label] = f"{label} ({method.role})" if method.role else label
                self.methods[row] = method.name
            self.references |= {rows[label] for label in own.references}
            final = own.summary[own.summary.score == "final"].set_index("arm", drop=False)
            sign = sign_of(own.direction)
            heading = f"{name}{'' if own.complete else '†'}\n{headed(own.metric.name, sign)}"
            self.columns[name] = Column(heading, final.rename(rows), sign, own.digits)
        merits = {name: own.merits(self.references) for name, own in self.columns.items()}
        self.merits = pd.DataFrame(merits, index=[*self.methods])
        self.ranks = _largest_block(self.merits).rank(ascending=False)
        self.complete = all(own.complete for own in findings.values())
        self.mean_ranks = self.ranks.mean(axis=1).sort_values(kind="stable")

    def main_table(self) -> Table:
        every = self.findings.values()
        asked = [name for own in every for name in own.about.methods]
        rows = [*dict.fromkeys([*self.mean_ranks.index, *self.methods])]
        if asked:
            rows.sort(key=lambda row: asked.index(self.methods[row]))
        rows.sort(key=lambda row: row in self.references)
        columns = [*self.columns.values()]
        cells, bold = by_method({row: row for row in rows}, self.references, columns)
        for at, column in enumerate(columns, 1):
            unscored = column.numbers.index[column.numbers["mean"].isna()]
            cells.iloc[~cells.method.isin(column.numbers.index), at] = ""
            cells.iloc[cells.method.isin(unscored) | column.numbers.empty, at] = NO_SCORE
        numbers = stacked({name: own.numbers for name, own in self.columns.items()})
        splits = listing([*dict.fromkeys(own.about.split for own in every)], "or")
        caption = (
            f"The mean final {splits} score on each benchmark"
            f"{', with 95% intervals' if numbers.low.notna().any() else ''}. An arrow points to "
            "better, and the best of a column is bold."
        )
        if (cells == "").any(axis=None):
            caption += " An empty cell is a method that was not run there."
        if self.references:
            caption += " A reference is not ranked."
        if not self.complete:
            caption += " † Incomplete: runs are missing, so its numbers are provisional."
        return Table("main", "Every benchmark", caption, cells, 1, numbers, bold)

    def rank_table(self) -> Table:
        contested = self.merits.loc[:, self.merits.count() > 1]
        numbers = pd.DataFrame(
            {
                "mean_rank": self.mean_ranks,
                "best_on": contested.eq(contested.max()).sum(axis=1),
                "compared_on": contested.count(axis=1),
            }
        )
        numbers = numbers[numbers.compared_on > 0].sort_values("mean_rank").reset_index(names="arm")
        caption = "On how many benchmarks each method is best, and on how many it has a rival."
        if len(self.ranks):
            caption += (
                f" The mean rank is {self._ranked_among()}, and is not tested. Means that print "
                "alike share a rank."
            )
        cells = cells_of(numbers, [*numbers], 2)
        return Table("ranks", "Over the benchmarks", caption, cells, 1, numbers)

    def verdict(self) -> Iterator[str]:
        if len(ranks := self.mean_ranks):
            best = [*ranks.index[ranks == ranks.iloc[0]]]
            has = "has" if len(best) == 1 else "share"
            so_far = "" if all(self.findings[name].complete for name in self.ranks) else " so far"
            yield (
                f"{listing(best)} {has} the best mean rank{so_far}, {fixed(ranks.iloc[0], 2)}, "
                f"{self._ranked_among()}."
            )
        elif len(self.findings) > 1:
            yield "No two methods have scores on the same two benchmarks, so there is no mean rank."
        wins = defaultdict(list)
        for name, own in self.findings.items():
            rivals = own.ranked.arm.iloc[1:]
            if own.complete and len(rivals) and {*rivals} <= {*own.leads.query("is_beaten").index}:
                numbers = self.columns[name].numbers
                wins[numbers.arm.eq(own.ranked.arm.iloc[0]).idxmax()].append(name)
        for method, names in wins.items():
            yield f"{method} beats every other method significantly on {listing(names)}."
        won = [name for names in wins.values() for name in names]
        if others := [name for name in self.findings if name not in won]:
            where = listing(others, "or") if wins else "any benchmark"
            yield f"These runs do not show that one method beats every other on {where}."

    def _ranked_among(self) -> str:
        methods, benchmarks = self.ranks.shape
        is_whole = benchmarks == len(self.findings)
        where = "every benchmark" if is_whole else f"each of {listing([*self.ranks])}"
        return f"among the {methods} methods that have a score on {where}"


def summed_up(title: str, parts: Mapping[Path, Report]) -> Report:
    """The page of several benchmarks, whose own reports lie in these folders."""
    each = [own.findings for own in parts.values()]
    findings = {own.about.benchmark or own.about.title: own for own in each}
    overview = Overview(findings)
    named = dict(zip(overview.findings, parts.values(), strict=True))
    disclaimer = " ".join(_where({name: [own.exhibits.disclaimer] for name, own in named.items()}))
    exhibits = Exhibits(disclaimer)
    exhibits.add_table(overview.main_table(), "")
    exhibits.add_table(overview.rank_table(), "" if overview.complete else "Provisional.")
    exhibits.add_numbers("summary", stacked({name: findings[name].summary for name in findings}))
    procedures = {
        name: [own.exhibits.files["methods.md"].decode().strip()] for name, own in named.items()
    }
    exhibits.files["methods.md"] = "\n\n".join(_where(procedures)).encode() + b"\n"
    doubts = _where({name: _doubts(report) for name, report in named.items()})
    told = Narration("", doubts, [*overview.verdict()] if len(overview.methods) > 1 else [], LIMITS)
    if not each[0].about.benchmark:  # A study that is only tuned has one verdict already.
        told = next(iter(parts.values())).told
    commands = dict.fromkeys(line for own in named.values() for line in own.findings.about.commands)
    about = About(title=title, disclaimer=disclaimer, commands=[*commands])
    no_runs = Findings(about, Metric("", [], None, 0))
    return Report(no_runs, Extras(), told, exhibits, {}, parts)


def page_as_text(page: Report) -> str:
    """For the terminal: its main table, and then the warnings and the verdict."""
    if not page.parts:
        return for_terminal(page.findings)
    main, told = page.exhibits.shown["tables/main"], page.told
    assert isinstance(main, Table)
    lines = [as_text(main), page.exhibits.disclaimer, *told.warnings, *told.verdict]
    return "\n".join(filter(None, lines))


def as_text(main: Table) -> str:
    headings = pd.MultiIndex.from_tuples([name.rpartition("\n")[::2] for name in main.cells])
    return main.cells.set_axis(headings, axis=1).to_string(index=False, sparsify=False)


def _doubts(report: Report) -> list[str]:
    """What the main table would hide of one benchmark."""
    if report.findings.ranked.empty:
        return [*report.told.warnings, *report.told.verdict]
    return [*report.told.warnings, trivial_winner(report.findings)]


def _where(sentences: Mapping[str, Sequence[str]]) -> list[str]:
    """Each sentence once, with the benchmarks that it is said of."""
    return [
        f"On {', '.join(name for name in sentences if sentence in sentences[name])}: {sentence}"
        for sentence in dict.fromkeys(sentence for own in sentences.values() for sentence in own)
        if sentence
    ]


def _varied_settings(findings: Mapping[str, Findings]) -> dict[str, dict[str, None]]:
    """Those of each method that vary within a benchmark. One tuned for each makes no new row."""
    varied: dict[str, dict[str, None]] = defaultdict(dict)
    for own in findings.values():
        for name in own.about.settings:
            values = pd.Series([method.settings[name] for method in own.methods])
            kinds = values.groupby([method.name for method in own.methods]).nunique(dropna=False)
            for method in kinds.index[kinds > 1]:
                varied[method][name] = None
    return varied


def _largest_block(merits: pd.DataFrame) -> pd.DataFrame:
    """Methods by benchmarks with no gap, since a rank among other rivals means something else."""
    blocks = [merits.iloc[:0, :0]]
    for name in merits:
        # Those that share the most of its methods come first, and each further one may cost some.
        own = merits.dropna(subset=[name])
        nearest = own.count().sort_values(ascending=False, kind="stable").index
        blocks += [
            own.loc[:, own.columns.isin(nearest[:end])].dropna()
            for end in range(2, len(nearest) + 1)
        ]
    return max(blocks, key=lambda block: block.size * (len(block) > 1))
