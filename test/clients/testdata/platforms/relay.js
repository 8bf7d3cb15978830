// Each returns a response whose body is still on its way when the work returns.

const work = (url) => (term) => fetch(url, { method: "POST", signal: term.signal });

export const relayOnce = (client, url) => client.once("relay", 1, { fingerprint: url }, work(url));

export const relayUnderLease = (client, url) => client.withLease("relay", { once: true }, work(url));
