"use strict";
// This script adds sorting, the choice of baseline, and a readout for a plot's points.
// The page is complete without them, so their controls appear only when the script runs.

// Return a cell's time in nanoseconds, or null if it has none.
function timeOf(cell) {
  return Number(cell.dataset.ns) || null;
}

// Format a ratio as `times` in wording.py does.
function formatRatio(ratio) {
  if (ratio < 10) return `${ratio.toFixed(2)}×`;
  if (ratio < 100) return `${ratio.toFixed(1)}×`;
  return `${ratio.toFixed(0)}×`;
}

function sortKeyOf(cell) {
  return cell.dataset.key ?? cell.textContent.trim();
}

// Compare two cells of one column. `direction` is 1 for ascending order and -1 for descending order.
function compareCells(first, second, direction) {
  const holdsTimes = "ns" in first.dataset;
  if (!holdsTimes) {
    return direction * sortKeyOf(first).localeCompare(sortKeyOf(second), "en", { numeric: true });
  }
  const firstTime = timeOf(first);
  const secondTime = timeOf(second);
  if (firstTime && secondTime) return direction * (firstTime - secondTime);
  // A row without a time stays last in both directions.
  if (firstTime) return -1;
  if (secondTime) return 1;
  return 0;
}

function sortBy(table, header) {
  const ascending = header.getAttribute("aria-sort") !== "ascending";
  for (const other of header.parentElement.cells) {
    other.removeAttribute("aria-sort");
  }
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const column = header.cellIndex;
  const direction = ascending ? 1 : -1;
  const rows = [...table.tBodies[0].rows];
  rows.sort((first, second) => compareCells(first.cells[column], second.cells[column], direction));
  table.tBodies[0].append(...rows);
}

function enableSorting(table) {
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(table, header));
    header.append(button);
  }
  table.querySelector("[data-sorted]").setAttribute("aria-sort", "ascending");
}

// Scroll a focused element out from behind the pinned names and headers. A browser counts it as in view there.
function keepFocusInView(table) {
  table.addEventListener("focusin", ({ target }) => {
    if (target.closest(".name")) return;
    const top = table.tHead.contains(target) ? 0 : table.tHead.offsetHeight;
    const left = table.querySelector(".name").offsetWidth;
    table.parentElement.style.scrollPadding = `${top}px 0 0 ${left}px`;
    if (target.matches(":focus-visible")) {
      target.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  });
}

// Let the reader choose the row that the ratios in the table of shapes refer to.
function enableBaseline(matrix) {
  const select = matrix.querySelector("select");
  const ratiosToBest = new Map();
  for (const label of matrix.querySelectorAll(".ratio")) {
    ratiosToBest.set(label, label.textContent);
  }

  function ratioTo(baseline, cell) {
    const baselineTime = timeOf(baseline.cells[cell.cellIndex]);
    return baselineTime ? formatRatio(timeOf(cell) / baselineTime) : "–";
  }

  function showRatios() {
    const baseline = matrix.querySelector(`tr[data-row="${select.value}"]`);
    for (const row of matrix.querySelectorAll("tr")) {
      row.classList.toggle("baseline", row === baseline);
    }
    for (const [label, ratioToBest] of ratiosToBest) {
      label.textContent = baseline ? ratioTo(baseline, label.parentElement) : ratioToBest;
    }
    matrix.querySelector(".against").textContent = select.selectedOptions[0].textContent;
  }

  select.addEventListener("change", showRatios);
  // A browser restores the choice when the reader comes back to the page.
  window.addEventListener("pageshow", showRatios);
  select.parentElement.hidden = false;
}

function distanceTo(element, x, y) {
  const box = element.getBoundingClientRect();
  return Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y);
}

// Make a plot one stop for the Tab key. The arrow keys, a touch or the mouse then choose a point,
// and its name and value show under the plot.
function enableReadout(plot) {
  const points = [...plot.querySelectorAll(".point")];
  const last = points.length - 1;
  const readout = document.createElement("output");
  readout.textContent = "Touch a point, or use the arrow keys, for its name and value.";
  plot.append(readout);
  let chosen = last;

  function choose(index) {
    points[chosen].classList.remove("chosen");
    chosen = Math.max(0, Math.min(index, last));
    points[chosen].classList.add("chosen");
    readout.textContent = points[chosen].textContent;
  }

  function chooseNearest(event) {
    const distances = points.map((point) => distanceTo(point, event.clientX, event.clientY));
    choose(distances.indexOf(Math.min(...distances)));
  }

  function chooseByKey(event) {
    const targets = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: last };
    // With Alt, the arrow keys belong to the browser's history.
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    choose(targets[event.key]);
  }

  plot.tabIndex = 0;
  plot.addEventListener("focus", () => choose(chosen));
  plot.addEventListener("pointerdown", chooseNearest);
  plot.addEventListener("pointermove", chooseNearest);
  plot.addEventListener("keydown", chooseByKey);
}

// The newest version is the last row of its table.
function scrollToNewest(list) {
  list.scrollTop = list.scrollHeight;
}

document.querySelectorAll(".plot").forEach(enableReadout);
document.querySelectorAll(".sortable").forEach(enableSorting);
document.querySelectorAll(".pinned").forEach(keepFocusInView);
document.querySelectorAll(".versions .scroll").forEach(scrollToNewest);
document.querySelectorAll(".matrix").forEach(enableBaseline);
