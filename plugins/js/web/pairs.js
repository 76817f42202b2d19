// What `URLSearchParams`, `Headers` and `FormData` share: an ordered list of names and values.

/** @typedef {[name: string, value: any][]} Pairs */
/** @typedef {Iterable<readonly [string, unknown]> | Record<string, unknown>} PairsInit */

export class PairList {
  /** @type {Pairs} */
  #pairs = [];

  /** @param {PairsInit | null} [init] */
  constructor(init) {
    if (init == null) return;
    const pairs = Symbol.iterator in init ? [...init] : Object.entries(init);
    this.#pairs = pairs.map(([name, value]) => [this._key(name), this._value(value)]);
  }

  /** @param {string} name */
  _key(name) {
    return String(name);
  }

  /** @param {unknown} value @param {string} [_filename] @returns {unknown} */
  _value(value, _filename) {
    return String(value);
  }

  /** @param {Pairs} pairs */
  _replace(pairs) {
    this.#pairs = pairs;
  }

  /** @param {string} name */
  getAll(name) {
    const key = this._key(name);
    return this.#pairs.filter(([other]) => other === key).map(([, value]) => value);
  }

  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  /** @param {string} name @param {unknown} [value] */
  has(name, value) {
    return this.getAll(name).some((own) => value === undefined || own === String(value));
  }

  /** @param {string} name @param {unknown} value @param {string} [filename] */
  append(name, value, filename) {
    this.#pairs.push([this._key(name), this._value(value, filename)]);
    this._replace(this.#pairs);
  }

  /** @param {string} name @param {unknown} value @param {string} [filename] */
  set(name, value, filename) {
    const key = this._key(name);
    const first = this.#pairs.findIndex(([other]) => other === key);
    const rest = this.#pairs.filter(([other]) => other !== key);
    const at = first < 0 ? rest.length : first;
    this._replace(rest.toSpliced(at, 0, [key, this._value(value, filename)]));
  }

  /** @param {string} name @param {unknown} [value] */
  delete(name, value) {
    const key = this._key(name);
    const isKept = (/** @type {Pairs[0]} */ [other, own]) =>
      other !== key || (value !== undefined && own !== String(value));
    this._replace(this.#pairs.filter(isKept));
  }

  /** @returns {IteratorObject<Pairs[0]>} */
  entries() {
    return this.#pairs.values().map(([name, value]) => [name, value]);
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  /** @param {Callback} visit @param {unknown} [self] */
  forEach(visit, self) {
    for (const [name, value] of this) visit.call(self, value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}
