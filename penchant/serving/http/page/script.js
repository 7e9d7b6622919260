// The view is named by the URL's fragment: #search=..., #user=..., #item=... or #visitor.
// Ids and titles are users' text, so they enter the page only as text nodes.

const byId = (id) => document.getElementById(id);
const picks = new Map(); // the visitor's items in the order of picking, from id to name
let token = "";
let about = null;
let latestView = 0;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Ids stay as they were written, since a JavaScript number would round a long one.
const keepIds = (key, value, context) =>
  ["user", "item", "part"].includes(key) && typeof value === "number" ? (context?.source ?? String(value)) : value;

async function call(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
  byId("sign-in").hidden = response.status !== 401;
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? response.statusText);
  }
  return JSON.parse(await response.text(), keepIds);
}

const ask = async (verb, body) => (await call(verb, body)).results;
const nameOf = (row) => row.title ?? row.item ?? row.part;
const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
const link = (view, id, text) => element("a", { href: `#${view}=${encodeURIComponent(id)}` }, text);

function line(name, note, number, ...rest) {
  const text = element("div", {}, name, element("small", {}, note));
  return element("li", {}, text, element("span", { className: "figure" }, number), ...rest);
}

function itemLine(row, note = "", number = row.score === undefined ? "" : figure(row.score)) {
  const label = `Pick ${nameOf(row)} for the visitor`;
  const button = element("button", { ariaLabel: label, title: label, value: row.item, className: "pick" }, "+");
  button.onclick = () => togglePick(row.item, nameOf(row));
  return line(link("item", row.item, nameOf(row)), note, number, button);
}

const userLine = (row) => line(link("user", row.user, row.user), "", row.score === undefined ? "" : figure(row.score));

// A question that this model cannot answer leaves a note in its own column, and the others stand.
async function column(title, answer, toLine) {
  const content = await answer
    .then((rows) => Promise.all(rows.map((row) => toLine(row))))
    .then((lines) => (lines.length ? element("ol", {}, ...lines) : element("p", { className: "note" }, "None.")))
    .catch((error) => element("p", { className: "note" }, error.message));
  return element("section", {}, element("h3", {}, title), content);
}

async function reasons(user, row) {
  const parts = await ask("explain", { user, item: row.item }).catch(() => []);
  const telling = parts.filter((part) => part.contribution > 0 && !["remainder", "overall mean"].includes(part.part));
  const names = telling.sort((a, b) => b.contribution - a.contribution).slice(0, 2).map(nameOf);
  return names.length ? `Because of ${names.join(" · ")}` : "";
}

function historyLine(row) {
  const date = about.has_dates ? new Date(1000 * row.time).toISOString().slice(0, 10) : "";
  return itemLine(row, date, figure(row.value));
}

// Each gives its heading and its columns.
const views = {
  search: (text) => [
    text ? `Matches for “${text}”` : "Open a user or an item, or press + on a few items to be a new visitor",
    column("Items", ask("search", { side: "item", text, k: 12 }), itemLine),
    column("Users", ask("search", { side: "user", text, k: 12 }), userLine),
  ],
  user: (user) => [
    `User ${user}`,
    column(about.has_dates ? "Recent history" : "History", ask("history", { user }), historyLine),
    column("Recommended", ask("recommend", { users: user }), async (row) =>
      itemLine(row, row.source === "model" ? await reasons(user, row) : `Not personal: ${row.source}`),
    ),
  ],
  item: (item) => [
    ask("search", { text: item, k: 1 }).then(([row]) => (row?.item === item ? nameOf(row) : item)),
    column("Similar items", ask("similar", { item }), itemLine),
    column("Users who would like it", ask("audience", { item, k: 10 }), userLine),
  ],
  visitor: () => [
    "A new visitor",
    column("Recommended", ask("recommend", { history: [...picks.keys()] }), (row) =>
      itemLine(row, row.source === "model" ? "" : `Not personal: ${row.source}`),
    ),
  ],
};

function togglePick(item, name) {
  if (!picks.delete(item)) picks.set(item, name);
  showPicks();
  if (location.hash === "#visitor") show(true);
}

function showPicks() {
  const chip = ([item, name]) => {
    const button = element("button", { ariaLabel: `Remove ${name}` }, `${name} ×`);
    button.onclick = () => togglePick(item);
    return element("li", {}, button);
  };
  byId("basket").hidden = picks.size === 0;
  byId("picks").replaceChildren(...[...picks].map(chip));
  for (const button of document.querySelectorAll(".pick")) button.ariaPressed = String(picks.has(button.value));
}

async function show(takeFocus) {
  const view = ++latestView;
  const [name, subject] = [...new URLSearchParams(location.hash.slice(1))][0] ?? [];
  try {
    about ??= await call("about");
    const count = (things) => `${about[things].toLocaleString("en")} ${things}`;
    byId("about").textContent = `${about.model} · ${count("users")} · ${count("items")}`;
    const [heading, ...columns] = await Promise.all(Object.hasOwn(views, name) ? views[name](subject) : views.search(""));
    if (view !== latestView) return; // a later question has overtaken this one
    byId("heading").textContent = heading;
    byId("columns").replaceChildren(...columns);
    byId("problem").textContent = "";
    showPicks();
    if (takeFocus) byId("heading").focus();
  } catch (error) {
    byId("problem").textContent = token || byId("sign-in").hidden ? error.message : "";
  }
}

function search(takeFocus) {
  const fragment = `#search=${encodeURIComponent(byId("query").value)}`;
  history[location.hash.startsWith("#search") ? "replaceState" : "pushState"](null, "", fragment);
  show(takeFocus);
}

byId("query").oninput = () => search(false);
byId("search").onsubmit = (event) => {
  event.preventDefault();
  search(true);
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  show(true);
};
addEventListener("hashchange", () => show(true));
show(false);
