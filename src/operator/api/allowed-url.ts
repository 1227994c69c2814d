/**
 * git, curl, Helm and Node disagree about unusual URLs, and servers disagree about `%2e`, `;` and `//`. So only plain
 * ones are accepted: a host, an optional port, and path segments that are not made of dots alone.
 */
const PLAIN_URL =
  /^(https?|oci):\/\/([a-z0-9][-a-z0-9.]*|\[[0-9a-f:]+\])(:\d{1,5})?((?:\/(?!\.+(?:\/|$))[-\w.~+]+)*)\/?$/i;

export const PLAIN_URL_RULE =
  'must be a URL such as https://HOST/PATH or oci://HOST/PATH, with no user name, query, fragment, "..", "%" or "\\"';

export interface PlainUrl {
  readonly origin: string;
  readonly segments: readonly string[];
}

export function parsePlainUrl(text: string): PlainUrl | undefined {
  const [, scheme, host = '', port = '', path = ''] = PLAIN_URL.exec(text) ?? [];
  if (scheme === undefined) return undefined;
  const url = URL.parse(`${scheme}://${host.toLowerCase()}${port}`);
  // The parser rewrites a host such as `0x7f.1`, and another program might read it differently.
  if (url?.hostname !== host.toLowerCase()) return undefined;
  return { origin: `${url.protocol}//${url.host}`, segments: path.split('/').slice(1) };
}

/** Whether `url` is `allowed`, or a path below it. */
export function isWithin(url: PlainUrl, allowed: PlainUrl): boolean {
  return url.origin === allowed.origin && allowed.segments.every((segment, index) => url.segments[index] === segment);
}
