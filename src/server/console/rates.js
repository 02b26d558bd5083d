// Rates, from counters that are read now and then.

const WINDOW_SECONDS = 60;

export class Rate {
  /** @type {{time: number, count: number}[]} */
  #readings = [];

  /**
   * Says whether the counter has risen. One that has fallen has started again.
   * @param {number} count
   */
  read(count) {
    const time = performance.now() / 1000;
    const before = this.#readings.at(-1)?.count ?? count;
    this.#readings = this.#readings.filter((reading) => count >= before && time - reading.time <= WINDOW_SECONDS);
    this.#readings.push({ time, count });
    return count > before;
  }

  /** How much the counter has risen, and in how long. */
  watched() {
    const [first, last] = [this.#readings[0], this.#readings.at(-1)];
    return first && last
      ? { count: last.count - first.count, seconds: last.time - first.time }
      : { count: 0, seconds: 0 };
  }

  /** The rate between each reading and the next, oldest first. */
  history() {
    return this.#readings.flatMap((reading, index) => {
      const next = this.#readings[index + 1];
      return next ? [(next.count - reading.count) / (next.time - reading.time)] : [];
    });
  }
}
