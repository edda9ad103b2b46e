// @ts-check
// Asks before a destructive form is sent, and keeps a live page up to date.

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement ? event.target.dataset.confirm : undefined;
  if (question && !confirm(question)) event.preventDefault();
});

/**
 * Leaves the page alone while someone is using the keyboard in it, or has selected text.
 * @param {HTMLElement} content
 * @returns {boolean}
 */
function isInUse(content) {
  return content.querySelector(":focus-visible") !== null || getSelection()?.isCollapsed === false;
}

/** @returns {Promise<void>} */
async function refresh() {
  const content = document.getElementById("content");
  const offline = document.getElementById("offline");
  if (!content?.hasAttribute("data-live") || !offline) return;
  if (!document.hidden) {
    const text = await fetch(location.href).then(
      (response) => (response.ok ? response.text() : ""),
      () => "",
    );
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("content");
    offline.hidden = fresh !== null;
    if (fresh && !isInUse(content)) {
      const scrolled = [...content.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      content.replaceWith(fresh);
      fresh.querySelectorAll(".scroll").forEach((table, index) => {
        table.scrollLeft = scrolled[index] ?? 0;
      });
    }
  }
  setTimeout(refresh, 5000);
}

setTimeout(refresh, 5000);
