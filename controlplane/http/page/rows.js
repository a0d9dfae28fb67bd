// The panel that shows a table's current rows. It asks for them only when told to.
import { byId, html, show, table } from "./common.js";

const PAGE_ROWS = 50;

let ask; // (route, body, reviver) => the job's answer
let tables = [];
let query; // of the page that is shown, with the cursor of the next
let round = 0;

const chosen = () => tables[byId("rows-table").selectedIndex];

// A BIGINT or a DECIMAL keeps all its digits.
const exactly = (_, value, context) =>
  typeof value === "number" && context ? JSON.rawJSON(context.source) : value;

function cell(value) {
  if (value === null) return html("td", { class: "words quiet" }, "NULL");
  return html("td", { class: "words" }, typeof value === "string" ? value : JSON.stringify(value));
}

function clear(note, kind = "quiet") {
  round++;
  byId("rows-next").hidden = true;
  show("rows");
  show("rows-note", html("span", { class: kind }, note));
}

function choose() {
  const { columns, key, refusal } = chosen();
  const input = ({ name, type }) =>
    html("input", { placeholder: name, title: type, "aria-label": `${name} equals` });
  byId("rows-where").replaceChildren(...(refusal ? [] : columns.map(input)));
  byId("rows-show").disabled = refusal !== null;
  clear(refusal ?? (key?.length ? `Give ${key.join(" and ")} to look up one key.` : ""));
}

// A page of the route may be empty though more follow.
async function turnPage() {
  const { columns } = chosen();
  clear("Reading…");
  const own = round;
  try {
    let rows;
    do {
      const page = await ask("query", query, exactly);
      if (own !== round) return;
      ({ rows, cursor: query.cursor } = page);
    } while (!rows.length && query.cursor);
    const headings = columns.map(({ name }) => html("th", { class: "words" }, name));
    const line = (row) => html("tr", {}, ...columns.map(({ name }) => cell(row[name])));
    clear(`${rows.length} ${rows.length === 1 ? "row" : "rows"}`);
    show("rows", table(headings, rows.map(line)));
    byId("rows-next").hidden = !query.cursor;
  } catch (error) {
    if (own === round) clear(error.message, "bad");
  }
}

// Leaves what has been typed alone, unless the job now writes other tables.
export function drawTables(listed, askJob) {
  ask = askJob;
  if (JSON.stringify(listed) === JSON.stringify(tables)) return;
  tables = listed;
  show("rows-table", ...tables.map(({ name }) => html("option", {}, name)));
  byId("rows-table").selectedIndex = 0;
  choose();
}

byId("rows-table").addEventListener("change", choose);
byId("rows-next").addEventListener("click", turnPage);
byId("rows-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const { name, columns } = chosen();
  const given = [...byId("rows-where").children].map((it, c) => [columns[c].name, it.value]);
  const where = Object.fromEntries(given.filter(([, value]) => value !== ""));
  query = { table: name, where, limit: PAGE_ROWS };
  turnPage();
});
