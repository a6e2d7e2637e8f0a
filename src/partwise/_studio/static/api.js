// Talking to the server. Actions go one at a time, in the order in which they were made.

import { byId, sentence, toast } from "./dom.js";
import { changed, receive, state, ui } from "./store.js";

/** A close-up is this many times as wide as its box's longer side, as in pictures.py. */
export const CONTEXT = 1.5;

/** The server's reason for not doing what was asked. */
export class Refusal extends Error {}

let queue = Promise.resolve();
/** The revision that this page has all of. */
let known = 0;
/** @type {{revision: number, resolve: () => void}[]} */
let waiting = [];

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options) {
  const response = await fetch(`api/${path}`, options);
  if (response.ok) return response;
  if (response.status === 400) throw new Refusal(sentence((await response.json()).error));
  if (response.status === 403) throw new TypeError("another start of the studio has this port");
  throw new Refusal("That failed through a fault in partwise. Its terminal has the details.");
}

/**
 * @param {string} path
 * @param {unknown} body
 * @param {AbortSignal} [signal]
 */
export async function post(path, body = null, signal = undefined) {
  return (await request(path, { method: "POST", body: JSON.stringify(body), signal })).json();
}

/** @param {Place} place */
export function pagePath([drawing, page]) {
  return `pages/${drawing}/${page}`;
}

/**
 * @param {Place} place
 * @param {Pick<Match, "corners" | "mirrored">} match
 */
export function closeUpAddress(place, { corners, mirrored }) {
  const query = new URLSearchParams({ of: JSON.stringify({ corners, mirrored }) });
  return `api/${pagePath(place)}/close-up?${query}`;
}

/**
 * Saves a change, after all earlier ones. If that fails, it says why and gives null.
 * @param {string} path
 * @param {unknown} body
 * @param {{revision: number}} [hope] What is already shown of it.
 * @returns {Promise<any>} The answer, once the page's state holds the change.
 */
export async function save(path, body = null, hope = { revision: 0 }) {
  ui.unsaved += 1;
  changed(false);
  const sent = queue.then(() => post(path, body));
  queue = sent.catch(() => {});
  try {
    const answer = await sent;
    hope.revision = answer.revision;
    await reached(answer.revision);
    return answer;
  } catch (error) {
    hope.revision = 0;
    known = 0; // so that all that was hoped for is replaced
    report(error);
    return null;
  } finally {
    ui.unsaved -= 1;
    changed(false);
  }
}

/**
 * @param {string} type A class of actions.py.
 * @param {object} fields
 * @param {{revision: number}} [hope]
 */
export function act(type, fields, hope) {
  return save("actions", { type, ...fields }, hope);
}

/** Resolves once every action so far has been answered. */
export function settled() {
  return queue;
}

/** @param {number} revision Resolves once the page has that state. */
export function reached(revision) {
  if (state.revision >= revision) return Promise.resolve();
  return new Promise((resolve) => waiting.push({ revision, resolve: () => resolve(undefined) }));
}

/** @param {unknown} error Tells the user of a request that failed. */
export function report(error) {
  if (error instanceof Refusal) toast(error.message, "error");
  else if (error instanceof TypeError) showLost();
  else if (!(error instanceof DOMException && error.name === "AbortError")) throw error;
}

function showLost() {
  const dialog = byId("lost", "dialog");
  if (dialog.open) return;
  const saved = ui.unsaved ? "all but your last action" : "all your work";
  byId("lost-text").textContent = `The project ${state.project} has ${saved}.`;
  dialog.showModal();
}

/** Follows the server's state for as long as the page is open. */
export async function follow() {
  for (;;) {
    // A browser has few connections to one server, and a hidden tab must not hold one.
    while (document.hidden && state.revision && !waiting.length) await pause(200);
    const since = known;
    let next;
    try {
      next = await (await request(`state?since=${since}`)).json();
    } catch (error) {
      report(error);
      await pause(1000);
      continue;
    }
    byId("lost", "dialog").close();
    if (known === since) known = next.revision;
    receive(next);
    for (const each of waiting) if (each.revision <= state.revision) each.resolve();
    waiting = waiting.filter((each) => each.revision > state.revision);
  }
}

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

addEventListener("beforeunload", (event) => {
  if (ui.unsaved) event.preventDefault();
});
