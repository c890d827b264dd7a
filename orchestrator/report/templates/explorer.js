// The order explorer. explorer.py packs its data, and plotly.js draws it.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("explorer-data").textContent);
const tasks = new Map(data.tasks.map((task, place) => [task.name, { ...task, place }]));
const methods = new Map(data.methods); // From each label to the name.
const labels = new Map(Object.entries(data.labels));
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333"];
const CONFIG = { responsive: true, displayModeBar: false, showTips: false };
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1a1a1a" };
const PAGE = 15;
const MAX_BRANCHES = 250;
const MAX_BUTTONS = 21;

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const fixed = (value, digits = data.digits) => (value === null ? "n/a" : (+value.toFixed(digits)).toFixed(digits));
const button = (textContent, onclick) => Object.assign(document.createElement("button"), { textContent, onclick });
// Plotly reads some HTML, and LaTeX, in its text.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("$", "&#36;");
const written = (names, form = data.abbreviate ? "short" : "label") => names.map((name) => tasks.get(name)[form]).join(">");

// A downloaded figure travels without the page, so its method and the stamp are part of it.
function stamped(layout, method, plot) {
  const most = Math.max(20, Math.floor(plot.clientWidth / 7.5));
  const broken = (text) => (text.match(new RegExp(`\\S.{0,${most - 1}}(?=\\s|$)|\\S{${most}}`, "g")) ?? []).map(asText);
  const lines = [...broken(method).map((line) => `<b>${line}</b>`), ...broken(data.stamp).map((line) => `<i style="color:#8a3800">${line}</i>`)];
  const room = 15 * lines.length + 8;
  const title = { text: lines.join("<br>"), font: { size: 11 }, x: 0.5, y: 1, yanchor: "top", pad: { t: 14 } };
  return { ...layout, title, height: layout.height + room, margin: { ...layout.margin, t: layout.margin.t + room } };
}

const fileName = (...parts) => parts.filter(Boolean).join(" ").replace(/[^\p{L}\p{N}_=]+/gu, "-").slice(0, 150);

// No two lines of a plot share a colour. Beyond the palette, neighbours also differ in lightness.
const colourOf = (at, count) => (count <= COLOURS.length ? COLOURS[at] : `hsl(${Math.round((330 * at) / count)}, 70%, ${at % 2 ? 30 : 48}%)`);

async function inflate(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function unpack(column) {
  const levels = await (await inflate(column.levels)).json();
  const planes = new Uint8Array(await (await inflate(column.codes)).arrayBuffer());
  // There may be millions of values, so each is put together only when it is asked for.
  return (at) => {
    let code = 0;
    for (let place = at, shift = 0; place < planes.length; place += column.length, shift += 8) code |= planes[place] << shift;
    return levels[code];
  };
}

async function unpackRows(columns) {
  const rows = [];
  for (const [name, column] of Object.entries(columns)) {
    const valueAt = await unpack(column);
    for (let at = 0; at < column.length; at++) (rows[at] ??= { at })[name] = valueAt(at);
  }
  return rows;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.has(key) ? groups.get(key).push(item) : groups.set(key, [item]);
  }
  return groups;
}

// A missing score sorts last in either direction.
function by(column, sign) {
  return ({ [column]: first }, { [column]: second }) =>
    first === null || second === null ? (first === null) - (second === null) : sign * (first < second ? -1 : first > second ? 1 : 0);
}

let orders, ordersOf, runsOf;

// Two orders, side by side

const sides = [...document.querySelectorAll(".side")].map((side) => ({
  method: side.querySelector(".method"),
  order: side.querySelector(".order"),
  part: (name) => side.querySelector(`.${name}`),
}));

function listOrders(side, wanted) {
  const rows = ordersOf.get(side.method.value);
  const text = (row, rank) => `${written(row.tasks, "short")} (${fixed(row.final)}, rank ${row.final === null ? "n/a" : rank + 1})`;
  if (side.listed !== side.method.value) side.order.replaceChildren(...rows.map((row, rank) => new Option(text(row, rank), row.order)));
  side.listed = side.method.value;
  const scored = rows.filter((row) => row.final !== null);
  const ends = { best: scored[0], worst: scored.at(-1) };
  side.order.value = (rows.find((row) => row.order === wanted) ?? ends[wanted] ?? rows[0]).order;
}

function linesOf(row, metric, scoreAt) {
  const runs = runsOf.get(`${row.method}\n${row.order}`) ?? [];
  const count = row.tasks.length;
  const byName = [...row.tasks].sort((first, second) => tasks.get(first).place - tasks.get(second).place);
  const steps = [...Array(count + 1).keys()];
  return (runs.length ? byName : []).flatMap((name, column) => {
    const [task, learned] = [tasks.get(name), row.tasks.indexOf(name) + 1];
    const seeds = runs.map((run) => steps.map((step) => scoreAt((run.at * (count + 1) + step) * count + column)));
    // A mean over fewer seeds at one step would look like a change in the model.
    const ended = seeds.filter((scores) => scores[count] !== null);
    const used = ended.length ? ended : seeds;
    const means = steps.map((step) => (used.some((scores) => scores[step] === null) ? null : mean(used.map((scores) => scores[step]))));
    const color = colourOf(column, count);
    const common = { legendgroup: name, showlegend: false, hoverinfo: "skip", mode: "lines" };
    const after = (scores) => scores.map((score, step) => (step < learned ? null : score));
    return [
      { ...common, x: seeds.flatMap(() => [...steps, null]), y: seeds.flatMap((scores) => [...after(scores), null]), mode: "lines+markers", marker: { size: 4 }, line: { color, width: 1 }, opacity: 0.3 },
      { ...common, x: steps, y: means.slice(0, learned + 1), line: { color, width: 1.2, dash: "dot" } },
      {
        ...common, x: steps, y: after(means), name: asText(task.label), showlegend: true, mode: "lines+markers", hoverinfo: "text",
        text: steps.map((step) => `${asText(task.label)}: ${fixed(means[step], metric.digits)}<br>` + runs.map((run, at) => `seed ${asText(run.seed)}: ${fixed(seeds[at][step], metric.digits)}`).slice(0, 10).join("<br>")),
        line: { color, width: 2.4 }, marker: { size: 7, symbol: count > COLOURS.length ? column % 5 : 0 },
      },
    ];
  });
}

async function showSides() {
  const metric = data.metrics[byId("metric").selectedIndex];
  const scoreAt = await (metric.unpacked ??= unpack(metric.values));
  const rows = sides.map((side) => ordersOf.get(side.method.value).find((row) => row.order === side.order.value));
  const lines = rows.map((row) => linesOf(row, metric, scoreAt));
  const scores = lines.flat().flatMap((line) => line.y).filter((score) => score !== null);
  const [low, high] = [Math.min(...scores), Math.max(...scores)];
  const margin = (high - low || 1) / 20;
  sides.forEach((side, at) => {
    const row = rows[at];
    side.part("says").textContent =
      `Final ${fixed(row.final)}, forgetting ${fixed(row.forgetting)} (${data.metrics[0].name}, ${row.seeds} seed${row.seeds === 1 ? "" : "s"}).` +
      (lines[at].length ? "" : " Its steps did not fit this page: scores.csv has them.");
    side.part("query").textContent = `params.order = '${row.order}' and params.method = '${methods.get(row.method)}'`;
    side.part("plot").dataset.name = fileName(row.method, written(row.tasks, "short"));
    const characters = side.part("plot").clientWidth / 8;
    const longest = Math.max(...row.tasks.map((name) => tasks.get(name).label.length));
    const form = (longest + 1) * (row.tasks.length + 2) < characters ? "label" : "short";
    const ticktext = ["start", ...row.tasks.map((name) => asText(tasks.get(name)[form]))];
    const legendHeight = 20 * Math.ceil(row.tasks.length / Math.max(1, Math.floor(characters / (longest + 7))));
    const layout = {
      font: FONT, height: 330 + legendHeight, margin: { l: 50, r: 8, t: 8 + legendHeight, b: 50 }, hovermode: "closest", dragmode: false,
      xaxis: { tickvals: [...ticktext.keys()], ticktext, range: [-0.2, row.tasks.length + 0.5], ticklabeloverflow: "allow", title: { text: "after learning" }, zeroline: false, automargin: true },
      yaxis: { range: [low - margin, high + margin], title: { text: asText(metric.title) }, zeroline: false, automargin: true },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0, maxheight: 0.6 },
    };
    Plotly.react(side.part("plot"), lines[at], stamped(layout, row.method, side.part("plot")), CONFIG);
  });
}

function choose(side, method, order) {
  side.method.value = method;
  listOrders(side, order);
  return showSides();
}

function open(method, order) {
  choose(sides[0], method, order);
  goTo(byId("explorer"));
}

// The tree of orders

let treeRoot = [];

function showTree() {
  const method = byId("tree-method").value;
  const scored = ordersOf.get(method).filter((row) => row.final !== null);
  // Only an order search has no run in the ranking.
  const rows = scored.some((row) => row.weight) ? scored.filter((row) => row.weight) : scored.map((row) => ({ ...row, weight: 1 }));
  const beneath = (prefix) => rows.filter((row) => prefix.every((name, step) => row.tasks[step] === name));
  if (!beneath(treeRoot).length) treeRoot = [];
  const node = (prefix, own) => ({ prefix, own, mean: mean(own.map((row) => row.weight * (row.in_mean ?? row.final))) / mean(own.map((row) => row.weight)) });
  const nodes = [...Array(treeRoot.length + 1).keys()].map((depth) => treeRoot.slice(0, depth)).map((prefix) => node(prefix, beneath(prefix)));
  const maxDepth = byId("tree-plot").clientWidth < 600 ? 2 : 4;
  for (let level = nodes.slice(-1), depth = 0; depth < maxDepth; depth++) {
    level = level
      .filter(({ prefix, own }) => prefix.length < own[0]?.tasks.length)
      .flatMap(({ prefix, own }) => [...groupBy(own, (row) => row.tasks[prefix.length])].map(([name, group]) => node([...prefix, name], group)).sort(by("mean", -data.sign)));
    if (depth && level.length > MAX_BRANCHES) break;
    nodes.push(...level);
  }
  const id = (prefix) => `>${prefix.join(">")}`;
  const reach = Math.max(10 ** -data.digits, ...nodes.map((branch) => Math.abs(branch.mean - nodes[0].mean)));
  const trace = {
    type: "icicle", branchvalues: "total", sort: false, level: id(treeRoot), hoverinfo: "text", textinfo: "label", textposition: "middle left",
    ids: nodes.map(({ prefix }) => id(prefix)),
    parents: nodes.map(({ prefix }) => (prefix.length ? id(prefix.slice(0, -1)) : "")),
    labels: nodes.map(({ prefix, mean }) => `${prefix.length ? asText(written(prefix.slice(-1), maxDepth < 4 ? "short" : undefined)) : "all"}  ${fixed(mean)}`),
    hovertext: nodes.map(({ prefix, own, mean }) => `${asText(written(prefix)) || "all"}<br>mean final ${fixed(mean)} over ${own.length} order${own.length === 1 ? "" : "s"}`),
    values: nodes.map(({ own }) => own.length),
    marker: {
      colors: nodes.map((branch) => branch.mean), cmin: nodes[0].mean - reach, cmax: nodes[0].mean + reach, reversescale: data.sign < 0, line: { width: 0.5, color: "#fff" },
      colorscale: [[0, "#ca4a33"], [0.5, "#f3f3f3"], [1, "#2c7bb6"]], showscale: true, colorbar: { thickness: 10, outlinewidth: 0, len: 0.6 },
    },
  };
  const layout = { font: FONT, height: 460, margin: { l: 0, r: 0, t: 26, b: 0 }, uniformtext: { minsize: 10, mode: "hide" } };
  function enter({ prefix, own }) {
    if (own.length === 1) return open(own[0].method, own[0].order);
    treeRoot = id(prefix) === id(treeRoot) ? prefix.slice(0, -1) : prefix;
    setTimeout(showTree);
  }

  // Plotly's branches take no focus, so the way back and the next steps are buttons too.
  const hadFocus = byId("branches").contains(document.activeElement);
  const near = nodes.filter(({ prefix }) => Math.abs(prefix.length - treeRoot.length) === 1).slice(0, MAX_BUTTONS);
  const text = ({ prefix, mean }) => (prefix.length < treeRoot.length ? "back" : `${written(prefix.slice(-1))} ${fixed(mean)}`);
  byId("branches").replaceChildren(...near.map((branch) => button(text(branch), () => enter(branch))));
  if (hadFocus) byId("branches").firstChild?.focus();
  byId("tree-plot").dataset.name = fileName(method, "tree", written(treeRoot, "short"));
  return Plotly.newPlot("tree-plot", rows.length ? [trace] : [], stamped(layout, method, byId("tree-plot")), CONFIG).then((plot) =>
    plot.on("plotly_icicleclick", ({ points: [point] }) => {
      enter(nodes.find((branch) => id(branch.prefix) === point.id));
      return false;
    }),
  );
}

// The table of every order. Only the rows in view are built, since there may be tens of thousands.

const view = { column: "final", sign: -data.sign, limit: PAGE, rows: [] };
const headings = [...byId("orders").tHead.rows[0].cells];

// A whole name means that one alone, so that "task 1" does not find "task 10".
function called(text, candidates) {
  const tests = [(name) => name === text, (name) => name.includes(text)];
  return tests.map((test) => candidates.filter(({ names }) => names.some((name) => test(name.toLowerCase())))).find((found) => found.length) ?? [];
}

// A group is a set, so 5&0 finds every group that holds both. A task is a group of one.
const members = [...groupBy(data.tasks.flatMap((task) => task.name.split("&").map((name) => ({ name, task }))), ({ name }) => name)].map(([name, own]) => ({
  names: [name, labels.get(name) ?? name, ...own.filter(({ task }) => task.name === name).map(({ task }) => task.short)],
  steps: own.map(({ task }) => task.name),
}));

function tasksCalled(text) {
  const holding = text.split("&").map((part) => new Set(called(part.trim(), members).flatMap(({ steps }) => steps)));
  return new Set(data.tasks.filter((task) => task.label.toLowerCase() === text || holding.every((steps) => steps.has(task.name))).map((task) => task.name));
}

function testOf(term) {
  const [, first, text, last] = term.match(/^(\^?)(.*?)(\$?)$/s);
  const steps = text.split(">").map((part) => tasksCalled(part.trim()));
  const fits = (names, start) =>
    !(first && start) && !(last && start + steps.length < names.length) && steps.every((step, at) => step.has(names[start + at]));
  const namesTasks = steps.every((step) => step.size);
  return (row) =>
    namesTasks ? row.tasks.some((_, start) => fits(row.tasks, start)) : [row.method, row.source, row.sets].some((words) => words.toLowerCase().includes(term));
}

function cellText(row, column) {
  if (column === "method") return row.method;
  if (column === "order") return written(row.tasks);
  if (column === "source") return [row.source, row.sets !== row.source && row.sets, !row.counted && "in no mean"].filter(Boolean).join(", ");
  return fixed(row[column], column === "seeds" ? 0 : data.digits);
}

function showTable() {
  const tests = byId("filter").value.toLowerCase().split(",").map((term) => term.trim()).filter(Boolean).map(testOf);
  const method = byId("method").value;
  view.rows = orders.filter((row) => (!method || row.method === method) && tests.every((test) => test(row))).sort(by(view.column, view.sign));
  const body = byId("orders").tBodies[0];
  body.replaceChildren();
  for (const row of view.rows.slice(0, view.limit)) {
    const line = body.insertRow();
    for (const heading of headings) {
      Object.assign(line.insertCell(), { className: heading.className, textContent: cellText(row, heading.dataset.column) });
    }
    const steps = line.cells[0].textContent.split(/(?<=>)/);
    const name = document.createElement("div");
    name.append(button("show", () => open(row.method, row.order)), ...steps.flatMap((step) => [step, document.createElement("wbr")]));
    line.cells[0].replaceChildren(name);
  }
  for (const heading of headings) {
    heading.ariaSort = heading.dataset.column !== view.column ? "none" : view.sign > 0 ? "ascending" : "descending";
  }
  byId("status").textContent = `Showing ${Math.min(view.limit, view.rows.length)} of ${view.rows.length}.`;
  byId("more").hidden = view.rows.length <= view.limit;
}

function tableAsCsv() {
  const columns = ["method", "order", "source", "counted", "seeds", ...data.scores, ...(data.stamp ? ["disclaimer"] : [])];
  // A spreadsheet would run text that begins like a formula.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^[-+=@\t\r]/, "'$&").replaceAll('"', '""')}"` : (value ?? ""));
  const lines = [columns, ...view.rows.map((row) => columns.map((column) => cell({ ...row, disclaimer: data.stamp }[column])))];
  return URL.createObjectURL(new Blob([lines.join("\n"), "\n"], { type: "text/csv" }));
}

async function startTable() {
  orders = await unpackRows(data.orders);
  for (const row of orders) row.tasks = row.order.split(">");
  for (const heading of headings) {
    heading.addEventListener("click", () => {
      view.sign = heading.dataset.column === view.column ? -view.sign : 1;
      view.column = heading.dataset.column;
      showTable();
    });
  }
  for (const control of [byId("filter"), byId("method")]) {
    control.addEventListener("input", () => ((view.limit = PAGE), showTable()));
  }
  byId("more").addEventListener("click", () => ((view.limit *= 5), showTable()));
  byId("orders-csv").addEventListener("click", ({ target }) => Object.assign(target, { href: tableAsCsv(), download: `${fileName(byId("method").value, "orders")}.csv` }));
  showTable();
}

async function startPlots() {
  const script = document.createElement("script");
  script.textContent = await (await inflate(byId("plotly").textContent)).text();
  document.head.append(script);
  ordersOf = groupBy([...orders].sort(by("final", -data.sign)), (row) => row.method);
  runsOf = groupBy(await unpackRows(data.runs), (run) => `${run.arm}\n${run.order}`);
  sides.forEach((side, at) => {
    listOrders(side, ["worst", "best"][at]);
    side.method.addEventListener("input", () => choose(side, side.method.value, side.order.value));
    side.order.addEventListener("input", showSides);
    for (const end of ["worst", "best"]) side.part(end).addEventListener("click", () => choose(side, side.method.value, end));
    side.part("same").addEventListener("click", () => choose(side, side.method.value, sides[1 - at].order.value));
  });
  byId("metric").addEventListener("input", showSides);
  byId("tree-method").addEventListener("input", showTree);
  for (const download of document.querySelectorAll("button[data-format]")) {
    const plot = download.closest("figure").querySelector(".plot");
    download.addEventListener("click", () => Plotly.downloadImage(plot, { format: download.dataset.format, filename: plot.dataset.name, scale: 3 }));
  }
  await showSides();
  await showTree();
  byId("explorer").ariaBusy = "false";
}

// After Back, the browser fills in the menus again, and has done so only by now.
addEventListener("pageshow", () => setTimeout(() => startTable().then(startPlots)), { once: true });
