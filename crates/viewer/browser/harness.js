// Starts framelight and Chromium, for the tests, the benchmark and the screenshots.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const FRAMELIGHT =
  process.env.FRAMELIGHT ?? resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug/framelight");

export function launchBrowser() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = (process.env.PATH ?? "")
    .split(":")
    .flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath =
    process.env.CHROMIUM ?? [chromium.executablePath(), ...onPath].find((path) => existsSync(path));
  if (!executablePath) throw new Error("no Chromium on PATH; run `./x setup`, or set CHROMIUM");
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
    ignoreDefaultArgs: ["--hide-scrollbars"],
  });
}

/** @param {string[]} words */
export const framelight = (...words) =>
  execFileSync(FRAMELIGHT, words, { encoding: "utf8", maxBuffer: Infinity, stdio: "pipe" });

/**
 * Serves a capture.
 * @param {string} capture
 */
export const serve = (capture) => start(["view", capture, "--no-open"]);

/**
 * Runs a command that prints its URL and then serves.
 * @param {string[]} words
 * @param {Record<string, string>} [variables]
 */
export async function start(words, variables = {}) {
  const server = spawn(FRAMELIGHT, words, {
    stdio: ["ignore", "pipe", "ignore"],
    env: { ...process.env, ...variables },
  });
  const exited = once(server, "exit").then(() => [null]);
  const [url] = await Promise.race([once(createInterface(server.stdout), "line"), exited]);
  if (url === null) throw new Error(`framelight ${words.join(" ")} failed`);
  const stop = () => {
    server.kill();
    return exited;
  };
  return { url: String(url), pid: server.pid, stop };
}

/**
 * Waits until the page has drawn all that it asked for.
 * @param {import("playwright-core").Page} page
 */
export async function settle(page) {
  // One piece of work may start the next in a later frame, as a resize does, so several must pass quietly.
  await page.evaluate(async () => {
    let quietFrames = 0;
    while (quietFrames < 3) {
      await new Promise(requestAnimationFrame);
      const isBusy = document.querySelector('[data-busy], .loading, [aria-busy="true"]') !== null;
      quietFrames = isBusy ? 0 : quietFrames + 1;
    }
  });
}

/**
 * Records the workload `service` with `--follow`.
 * @param {string} program
 * @param {string} capture
 * @param {string[]} [flags]
 */
export async function recordService(program, capture, flags = []) {
  const recorder = spawn(FRAMELIGHT, [
    "record",
    "-qo",
    capture,
    "--follow",
    "--no-open",
    ...flags,
    "--",
    program,
  ]);
  const exited = once(recorder, "exit");
  const [url] = await once(createInterface(recorder.stderr), "line");
  const echoes = createInterface(recorder.stdout);
  return {
    url: String(url),
    /**
     * Resolves once the program has obeyed.
     * @param {string} line
     */
    async tell(line) {
      recorder.stdin.write(`${line}\n`);
      await once(echoes, "line");
    },
    async stop() {
      recorder.kill();
      await exited;
      // A program that was detached ends only now.
      recorder.stdin.destroy();
    },
  };
}
