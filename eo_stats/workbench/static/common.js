// What every page does: its words, its requests, and its choices.

export const t = JSON.parse(document.body.dataset.words);
export const $ = (selector, root = document) => root.querySelector(selector);

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export function say(...parts) {
  $("#message").replaceChildren(...parts);
  $("#message").hidden = !parts.length;
}

// With a body, this posts. A refusal is thrown with the server's own words.
export async function ask(path, query = {}, body) {
  const headers = { "Content-Type": "application/json", "X-EO-Stats": "1" };
  const options = body === undefined ? {} : { method: "POST", headers, body: JSON.stringify(body) };
  const answer = await fetch(`${path}?${new URLSearchParams(query)}`, options);
  if (answer.ok) return answer;
  throw Object.assign(new Error(answer.status === 401 ? t.sign_in : await answer.text()), { status: answer.status });
}

addEventListener("unhandledrejection", (event) => say(event.reason.message));
$("#language").onclick = (event) => {
  document.cookie = `eo_stats_language=${event.target.value}; path=${document.body.dataset.airflow}${document.body.dataset.prefix}/; max-age=31536000; samesite=lax`;
  location.reload();
};
$("#workspace")?.addEventListener("change", (event) => location.assign(new URL(`../${event.target.value}/`, document.baseURI)));
for (const form of document.querySelectorAll("form[data-reload]")) {
  form.onchange = (event) => {
    // A vintage belongs to one month of one product.
    if (["product", "period"].includes(event.target.name)) form.elements.vintage?.remove();
    location.search = new URLSearchParams(new FormData(form));
  };
}
