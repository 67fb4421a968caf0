// Sorting, searching and opening a learner. Nothing is drawn here: rows and sheets come as escaped HTML.
"use strict";

const $ = (selector) => document.querySelector(selector);
const packs = JSON.parse($("#data").textContent);
const MORE_ROWS = 100;
const PRINTED_ROWS = 500;
const PRINTED_COLUMNS = 16;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (sign) => sign.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim();

function sortKey(row, by) {
  return (by in row ? row[by] : row.keys[row.columns.indexOf(Number(by))]) ?? null;
}

function sorted(rows, by, direction) {
  // Learners with nothing to go by come last either way.
  return rows
    .map((row) => [sortKey(row, by), row])
    .sort(([a], [b]) => (a === null) - (b === null) || direction * (a - b))
    .map(([, row]) => row);
}

function startMap(rows) {
  const table = $("#map table");
  const head = table.tHead.rows[0];
  const headings = [...head.cells];
  const skills = headings.filter((heading) => heading.classList.contains("skill"));
  const fixed = headings.length - skills.length;
  const view = { heading: null, direction: 1, limit: packs.firstRows, found: rows, columns: [] };
  for (const row of rows) row.searched = folded(`${row.label} ${row.learner}`);

  function fill(target, shownRows, columns) {
    // Cells have no closing tags, and no name has a "<" in it, so each "<td" starts one.
    const cut = (html) => {
      const cells = html.split(/(?=<td)/);
      return [...cells.slice(0, fixed), ...columns.map((column) => cells[fixed + column])].join("");
    };
    target.tBodies[0].innerHTML = shownRows.map((row) => cut(row.html)).join("");
    const cells = target.tHead.rows[0].cells;
    skills.forEach((_, column) => (cells[fixed + column].hidden = !columns.includes(column)));
  }

  function draw() {
    const learner = folded($("#find-learner").value);
    const skill = folded($("#find-skill").value);
    let found = rows.filter((row) => row.searched.includes(learner));
    let columns = [...skills.keys()].filter((column) => folded(skills[column].title).includes(skill));
    if (table.classList.contains("scrolling")) {
      // A wide map is mostly empty, so a search also drops the rows and columns that it leaves blank.
      const wanted = new Set(columns);
      if (skill) found = found.filter((row) => row.columns.some((column) => wanted.has(column)));
      const practised = new Set(found.flatMap((row) => row.columns));
      if (learner) columns = columns.filter((column) => practised.has(column));
    }
    if (view.heading) found = sorted(found, view.heading.dataset.sort, view.direction);
    Object.assign(view, { found, columns });
    fill(table, found.slice(0, view.limit), columns);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    view.heading?.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
    const shown = Math.min(view.limit, found.length);
    $("#count").textContent =
      found.length && columns.length
        ? `Showing ${shown.toLocaleString("en")} of ${found.length.toLocaleString("en")}`
        : "Nothing matches.";
    $("#more").hidden = shown === found.length;
    $("#unsort").hidden = !view.heading;
  }

  function sortBy(heading) {
    view.direction = heading === view.heading ? -view.direction : 1;
    view.heading = heading;
    startOver();
  }

  function startOver() {
    view.limit = packs.firstRows;
    table.parentElement.scrollTop = 0;
    draw();
  }

  for (const heading of headings) {
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sortBy(heading));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
  }
  $("#unsort").addEventListener("click", () => sortBy(null));
  $("#find-learner").addEventListener("input", startOver);
  $("#find-skill").addEventListener("input", startOver);
  $("#more").addEventListener("click", () => {
    view.limit += MORE_ROWS;
    draw();
  });
  table.tBodies[0].addEventListener("click", (event) => {
    if (!event.target.closest("a")) event.target.closest("tr")?.querySelector("a").click();
  });

  // Paper does not scroll, so a wide map is printed in bands of columns.
  addEventListener("beforeprint", () => {
    const bands = Object.assign(document.createElement("div"), { className: "bands printed" });
    const count = Math.ceil(view.columns.length / PRINTED_COLUMNS);
    const printed = view.found.slice(0, Math.max(view.limit, Math.floor(PRINTED_ROWS / count)));
    for (let start = 0; start < view.columns.length; start += PRINTED_COLUMNS) {
      const columns = view.columns.slice(start, start + PRINTED_COLUMNS);
      const band = table.cloneNode();
      band.append(table.tHead.cloneNode(true), document.createElement("tbody"));
      const filled = (row) => count === 1 || row.columns.some((column) => columns.includes(column));
      fill(band, printed.filter(filled), columns);
      if (band.tBodies[0].rows.length) bands.append(band);
    }
    if (printed.length < rows.length) bands.append(`This shows ${printed.length} of ${rows.length} learners.`);
    $(".bands")?.remove();
    table.parentElement.before(bands);
  });
  addEventListener("afterprint", () => $(".bands")?.remove());
  draw();
}

function startSheets() {
  const choice = $("#choice");
  const opened = new Map();

  async function sheetOf(number) {
    const pack = Math.floor(number / packs.perPack);
    if (!opened.has(pack)) opened.set(pack, unpack(packs.sheets[pack]));
    return (await opened.get(pack))[number % packs.perPack];
  }

  async function open(number) {
    choice.value = number;
    $("#previous").disabled = choice.selectedIndex === 0;
    $("#next").disabled = choice.selectedIndex === choice.length - 1;
    const sheet = await sheetOf(number);
    if (choice.value === String(number)) $("#sheet").innerHTML = sheet;
  }

  async function printSheets(options) {
    const sheets = await Promise.all([...options].map((option) => sheetOf(option.value)));
    $("#printout").innerHTML = sheets.join("");
    document.body.classList.add("handouts");
    print();
  }

  const step = (by) => open(choice.options[choice.selectedIndex + by].value);
  choice.addEventListener("change", () => open(choice.value));
  $("#previous").addEventListener("click", () => step(-1));
  $("#next").addEventListener("click", () => step(1));
  $("#print-one").addEventListener("click", () => printSheets(choice.selectedOptions));
  $("#print-all")?.addEventListener("click", () => printSheets(choice.options));
  addEventListener("afterprint", () => document.body.classList.remove("handouts"));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-learner]");
    if (link) open(link.dataset.learner);
  });
  return open(0);
}

// Short lists print whole. Long ones print as they stand on the screen.
function startPrinting() {
  let opened = [];
  addEventListener("beforeprint", () => {
    opened = [...opened, ...document.querySelectorAll("details.short:not([open])")];
    for (const details of opened) details.open = true;
  });
  addEventListener("afterprint", () => {
    for (const details of opened.splice(0)) details.open = false;
  });
}

startPrinting();
Promise.all([unpack(packs.rows).then(startMap), startSheets()]).then(() => {
  for (const controls of document.querySelectorAll(".controls")) controls.hidden = false;
});
