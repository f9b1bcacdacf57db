// The page keeps its state in its address, as #/view?user=…. A browser does not send the part after the #, so no
// question reaches a server's log.

export function current() {
  const [view, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view: view || "playground", ...Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function link({ view, ...state }) {
  const given = Object.entries(state).filter(([, value]) => value);
  return `#/${view}?${new URLSearchParams(given)}`;
}

/** The address of another view of the same user. */
export const linkTo = (view, state = {}) => link({ view, user: current().user, ...state });

/** The address of this view, with some of its state changed. */
export const linkWith = (changes) => link({ ...current(), ...changes });

export function go(address) {
  if (address === location.hash) refresh();
  else location.hash = address;
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

/** Call this before slow work. It returns a `go` that does nothing if the person has left the view meanwhile. */
export function goLater() {
  const from = location.hash;
  return (address) => location.hash === from && go(address);
}
