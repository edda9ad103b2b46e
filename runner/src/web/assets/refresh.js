// @ts-check
// Asks before a destructive form is sent, labels table cells, and keeps a live page up to date.

const INTERVAL_MS = 5000;
const PATIENCE_MS = 20000;

document.addEventListener("submit", (event) => {
  const question =
    event.target instanceof HTMLFormElement ? event.target.dataset.confirm : undefined;
  if (question && !confirm(question)) event.preventDefault();
});

/**
 * On a phone, the style sheet shows each cell under its column's heading.
 * @param {ParentNode} content
 * @returns {void}
 */
function labelCells(content) {
  for (const table of content.querySelectorAll("table")) {
    const headings = table.querySelectorAll("th");
    for (const cell of table.querySelectorAll("td")) {
      cell.dataset.label = headings[cell.cellIndex]?.textContent ?? "";
    }
    table.classList.add("labelled");
  }
}

/**
 * Leaves the page alone while someone is clicking or using the keyboard in it, or has selected text.
 * @param {HTMLElement} content
 * @returns {boolean}
 */
function isInUse(content) {
  return (
    content.querySelector(":focus-visible, :active") !== null ||
    getSelection()?.isCollapsed === false
  );
}

/** @returns {Promise<void>} */
async function refresh() {
  const content = document.getElementById("content");
  const offline = document.getElementById("offline");
  if (!content?.hasAttribute("data-live") || !offline) return;
  if (!document.hidden) {
    const text = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) })
      .then((response) => (response.ok ? response.text() : ""))
      .catch(() => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("content");
    offline.hidden = fresh !== null;
    const held = content.classList.toggle("held", isInUse(content));
    if (fresh && !held) {
      labelCells(fresh);
      const scrolled = [...content.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      content.replaceWith(fresh);
      fresh.querySelectorAll(".scroll").forEach((table, index) => {
        table.scrollLeft = scrolled[index] ?? 0;
      });
    }
  }
  setTimeout(refresh, INTERVAL_MS);
}

labelCells(document);
setTimeout(refresh, INTERVAL_MS);
