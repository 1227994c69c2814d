import { BlockList, isIP } from 'node:net';
import { KubeconfigError } from '../errors.js';
import type { ClientConfig } from '../auth/client-config.js';

const SCHEMES = ['http:', 'https:', 'socks5:', 'socks5h:'];

/**
 * Chooses the proxy as kubectl does. `proxy-url` wins. Otherwise the environment's proxy applies, except to loopback
 * and to servers in `NO_PROXY`.
 */
export function chooseProxy(
  { server, proxyUrl, origin }: Pick<ClientConfig, 'server' | 'proxyUrl' | 'origin'>,
  env: NodeJS.ProcessEnv,
): URL | undefined {
  if (proxyUrl !== undefined) return parseProxy(proxyUrl, `${origin}: proxy-url`);
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = eitherCase(env, variable);
  if (proxy === undefined) return undefined;
  const exempt = ['localhost', '127.0.0.0/8', '::1', ...(eitherCase(env, 'NO_PROXY') ?? '').toLowerCase().split(',')];
  return exempt.some((pattern) => matchesNoProxy(pattern.trim(), server)) ? undefined : parseProxy(proxy, variable);
}

/** Returns a URL's host in the form that a socket needs, without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

function eitherCase(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return [env[name], env[name.toLowerCase()]].find(Boolean);
}

function parseProxy(text: string, location: string): URL {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (url && SCHEMES.includes(url.protocol)) return url;
  // The value is not shown, since it may hold a password.
  throw new KubeconfigError(`${location} is not a proxy's URL; write it like http://HOST:3128 or socks5://HOST:1080`);
}

function matchesNoProxy(pattern: string, server: URL): boolean {
  if (pattern === '*') return true;
  const [, bracketed, plain, port] = /^(?:\[(.*)\]|([^:]*))(?::(\d+))?$/.exec(pattern) ?? [];
  if (port !== undefined && port !== (server.port || (server.protocol === 'https:' ? '443' : '80'))) return false;
  const wanted = (bracketed ?? plain ?? pattern).replace(/^\*\./, '.');
  const host = hostOf(server);
  if (wanted === '') return false;
  if (isIP(host)) return inRange(host, wanted);
  return wanted.startsWith('.') ? host.endsWith(wanted) : host === wanted || host.endsWith(`.${wanted}`);
}

function inRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [network = '', bits = String(width)] = range.split('/');
  if (isIP(network) !== isIP(address) || !/^\d+$/.test(bits) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}
