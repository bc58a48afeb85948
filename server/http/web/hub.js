// Asks the hub.

const TIMEOUT_MS = 8000;

// Throws an Error whose message is for the reader.
export async function ask(route, query = {}) {
  let response, text;
  try {
    const url = `/api/${route}?${new URLSearchParams(query)}`;
    response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw new Error("it does not answer");
  }
  // The token has lapsed, so the page's own address now gives the sign-in form.
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(text.replace(/^error: /, "").trim().slice(0, 300));
  return JSON.parse(text);
}
