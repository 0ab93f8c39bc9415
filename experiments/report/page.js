"use strict";
const ofSeries = (index) => document.querySelectorAll(`svg [data-series="${index}"]:not(.stays)`);
for (const box of document.querySelectorAll("#switches input")) {
  box.addEventListener("change", () => {
    for (const part of ofSeries(box.value)) part.setAttribute("display", box.checked ? "inline" : "none");
  });
}

const spotlight = document.head.appendChild(document.createElement("style"));
document.addEventListener("mouseover", (event) => {
  const index = event.target.closest("[data-series]")?.dataset.series;
  spotlight.textContent = index ? `svg [data-series]:not([data-series="${index}"]) { opacity: .2 }` : "";
});

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) =>
      "value" in a.dataset
        ? Number(a.dataset.value) - Number(b.dataset.value) || 0
        : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const isEmpty = (cell) => cell.dataset.value === "";
    const order = (a, b) => isEmpty(a) - isEmpty(b) || sign * compare(a, b);
    const body = heading.closest("table").tBodies[0];
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => order(a.cells[column], b.cells[column])));
  });
}
