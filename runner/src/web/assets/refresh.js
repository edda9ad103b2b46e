// @ts-check
// Asks before a destructive form is sent, labels table cells, shows times in the browser's zone,
// and keeps a live page up to date.

const PATIENCE_MS = 20000;
const NOTICE_MS = 15000;
const LOCAL_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

/** A form has been posted, and its answer has not come. */
let isPosting = false;

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  const question = form.dataset.confirm;
  if (isPosting || (question && !confirm(question))) {
    event.preventDefault();
    return;
  }
  isPosting = true;
  document.body.classList.add("posting");
});

// The browser's Back button may bring a page back as it was left.
addEventListener("pageshow", () => {
  isPosting = false;
  document.body.classList.remove("posting");
});

/**
 * @param {ParentNode} content
 * @returns {void}
 */
function showLocalTimes(content) {
  for (const time of content.querySelectorAll("time")) {
    const local = LOCAL_TIME.format(new Date(time.dateTime));
    if (time.classList.contains("exact")) time.textContent = local;
    time.title = `${local} (${time.dateTime})`;
  }
}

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
 * Leaves the page alone while someone is clicking or using the keyboard in it, has selected text,
 * or has changed a field.
 * @param {HTMLElement} content
 * @returns {boolean}
 */
function isInUse(content) {
  return (
    isPosting ||
    content.hasAttribute("data-changed") ||
    content.querySelector(":focus-visible, :active") !== null ||
    getSelection()?.isCollapsed === false
  );
}

document.addEventListener("input", (event) => {
  if (!(event.target instanceof Element)) return;
  event.target.closest("#content")?.toggleAttribute("data-changed", true);
});

/** @returns {Promise<HTMLElement | null>} */
async function fetchContent() {
  const options = { signal: AbortSignal.timeout(PATIENCE_MS), headers: { "x-refresh": "1" } };
  const text = await fetch(location.href, options)
    .then((response) => (response.status < 500 ? response.text() : ""))
    .catch(() => "");
  return new DOMParser().parseFromString(text, "text/html").getElementById("content");
}

/** @returns {Promise<void>} */
async function refresh() {
  const content = document.getElementById("content");
  const offline = document.getElementById("offline");
  if (content && offline && !document.hidden) {
    const fresh = await fetchContent();
    offline.hidden = fresh !== null || isPosting;
    const held = content.classList.toggle("held", isInUse(content) && !isPosting);
    if (fresh && !held && !isPosting) {
      labelCells(fresh);
      showLocalTimes(fresh);
      const scrolled = [...content.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      content.replaceWith(fresh);
      fresh.querySelectorAll(".scroll").forEach((table, index) => {
        table.scrollLeft = scrolled[index] ?? 0;
      });
    }
  }
  planRefresh();
}

/** @returns {void} */
function planRefresh() {
  const interval = document.getElementById("content")?.dataset.live;
  if (interval) setTimeout(refresh, Number(interval));
}

labelCells(document);
showLocalTimes(document);
planRefresh();
setTimeout(() => document.getElementById("notice")?.remove(), NOTICE_MS);
