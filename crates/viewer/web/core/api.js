// Asks the server.

import { busyWith } from "./busy.js";

/** @import { Answers } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const token = new URLSearchParams(location.search).get("token") ?? "";

/** @type {number | null} The part of a running recording that questions are about. */
export let shownPart = null;

/** @param {number | null} part */
export function showPart(part) {
  shownPart = part;
}

/** The server is gone, or refused a request. Any other error is a mistake in the page. */
export class RequestError extends Error {}

/** Their values are the program's or the user's own, and are shown rather than computed with. */
const EXACT_ROUTES = ["call", "sql", "state"];

/**
 * A number would round an integer above 2^53, so such a one becomes a `bigint`.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exactInteger(_key, value, context) {
  const source = context?.source ?? "";
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return isRounded ? BigInt(source) : value;
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Query} [query]
 * @param {RequestInit} [options]
 * @returns {Promise<Answers[Route]>}
 */
export function ask(route, query, options) {
  return busyWith(askInBackground(route, query, options));
}

/**
 * For an answer that the page can be used without.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Query} [query]
 * @param {RequestInit} [options]
 * @returns {Promise<Answers[Route]>}
 */
export async function askInBackground(route, query = {}, options = {}) {
  const parameters = new URLSearchParams({ token });
  for (const [name, value] of Object.entries({ part: shownPart, ...query })) {
    if (value !== null && value !== undefined) {
      parameters.set(name, String(typeof value === "number" ? Math.max(0, Math.round(value)) : value));
    }
  }
  let response;
  let body;
  try {
    response = await fetch(`/api/${route}?${parameters}`, options);
    body = await response.text();
  } catch {
    throw new RequestError("The server does not answer. Start it again, and open the URL that it prints.");
  }
  if (!response.ok) throw new RequestError(body || `The server answered with status ${response.status}.`);
  return JSON.parse(body, EXACT_ROUTES.includes(route) ? exactInteger : undefined);
}

/**
 * Makes a job that never runs twice at once. Calls that come while it runs make it run once more,
 * so a quick zoom or scroll asks only for where it ended.
 * @param {() => Promise<void>} job
 * @returns {() => Promise<void>}
 */
export function coalesced(job) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await job();
      }
    } finally {
      running = false;
    }
  };
}
