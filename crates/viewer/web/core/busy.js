// Marks the page with `data-busy` while it waits for an answer or a timer that will change what it shows.
// The tests and the screenshots wait for the mark to go.

let waiting = 0;

export const isBusy = () => waiting > 0;

/** @param {number} change */
function count(change) {
  waiting += change;
  document.documentElement.toggleAttribute("data-busy", isBusy());
}

/**
 * @template Result
 * @param {Promise<Result>} work
 * @returns {Promise<Result>}
 */
export async function busyWith(work) {
  count(1);
  try {
    return await work;
  } finally {
    count(-1);
  }
}

/** Runs an action once `schedule` has not been called for a while. */
export class Debounced {
  /**
   * @param {() => void} action
   * @param {number} pauseMs
   */
  constructor(action, pauseMs) {
    this.action = action;
    this.pauseMs = pauseMs;
    /** @type {number | null} */
    this.timer = null;
  }

  schedule() {
    this.cancel();
    count(1);
    this.timer = window.setTimeout(() => {
      this.cancel();
      this.action();
    }, this.pauseMs);
  }

  cancel() {
    if (this.timer === null) return;
    clearTimeout(this.timer);
    this.timer = null;
    count(-1);
  }
}
