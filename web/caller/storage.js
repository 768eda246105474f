/**
 * Return `{ get, set }` for the JSON value `name` in `storageName` ("localStorage" or "sessionStorage").
 * A browser may deny storage to a frame; `get` then returns null and `set` does nothing.
 */
export function createStoredValue(storageName, name) {
  const key = `crosstalk:${location.pathname}:${name}`;
  const tryAccess = (operation) => {
    try {
      return operation(window[storageName]);
    } catch {
      return null;
    }
  };
  return {
    get: () => tryAccess((storage) => JSON.parse(storage.getItem(key))),
    set: (value) => tryAccess((storage) => storage.setItem(key, JSON.stringify(value))),
  };
}
