// The page's state is its address: #/view?user=…. It lies behind the #, so no question reaches a server's log.

export function current() {
  const [view, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view: view || "playground", ...Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function link({ view, ...state }) {
  const given = Object.entries(state).filter(([, value]) => value);
  return `#/${view}?${new URLSearchParams(given)}`;
}

/** Another view of the same user. */
export const linkTo = (view, state = {}) => link({ view, user: current().user, ...state });

/** This view, with some of its state changed. */
export const linkWith = (changes) => link({ ...current(), ...changes });

export function go(address) {
  if (address === location.hash) refresh();
  else location.hash = address;
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

/** For slow work: the function that it returns goes to an address, unless the person has moved on meanwhile. */
export function goLater() {
  const from = location.hash;
  return (address) => location.hash === from && go(address);
}
