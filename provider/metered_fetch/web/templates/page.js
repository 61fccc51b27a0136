const root = document.documentElement;

// Airflow keeps its theme in the browser's storage, and each other window or frame hears of a change.
function followTheme() {
  root.dataset.theme = document.querySelector("meta[name=airflow]").content == "2"
    ? (localStorage.getItem("darkTheme") == "true" ? "dark" : "light")
    : localStorage.getItem("theme") || "system";
}
addEventListener("storage", followTheme);
followTheme();

// Airflow 3's frame may not load a page in its parent, so its router is told where to go.
if (parent != window) {
  root.classList.add("framed");
  // Airflow 3.1's frame drops a download without a word.
  const sandbox = frameElement?.sandbox;
  root.classList.toggle("no-downloads", sandbox?.length > 0 && !sandbox.contains("allow-downloads"));
  addEventListener("click", event => {
    const link = event.target.closest("a.airflow");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  });
}
