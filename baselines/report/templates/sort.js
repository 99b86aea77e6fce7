const leadingNumber = (cell) => parseFloat(cell.textContent.replace("−", "-").replace(/[<,]/g, ""));

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      const [x, y] = [a, b].map(leadingNumber);
      // Cells with no number go last in either direction.
      return isNaN(x) - isNaN(y) || sign * (x - y || a.textContent.localeCompare(b.textContent));
    });
    body.append(...rows);
  });
}
