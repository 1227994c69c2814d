import { GatewayHttpError } from './options.js';

/** A call to the kubelet API, in the terms of the API server's Pod subresources. */
export interface KubeletCall {
  readonly subresource: 'log' | 'exec' | 'attach' | 'portforward';
  readonly pod: { readonly namespace: string; readonly name: string };
  /** Undefined for a port-forward. */
  readonly container: string | undefined;
  readonly query: readonly (readonly [string, string])[];
}

interface KubeletEndpoint {
  readonly subresource: KubeletCall['subresource'];
  /** Maps the kubelet's option names to the API server's. Other options are dropped, so none can select a container. */
  readonly options: ReadonlyMap<string, string>;
}

const unrenamed = (...keys: string[]): [string, string][] => keys.map((key) => [key, key]);
const STREAMS = Object.entries({ input: 'stdin', output: 'stdout', error: 'stderr', tty: 'tty' });
const LOG_OPTIONS = unrenamed(
  'follow',
  'previous',
  'timestamps',
  'sinceSeconds',
  'sinceTime',
  'tailLines',
  'limitBytes',
  'stream',
);

const ENDPOINTS = new Map<string, KubeletEndpoint>([
  ['containerLogs', { subresource: 'log', options: new Map(LOG_OPTIONS) }],
  ['exec', { subresource: 'exec', options: new Map([...STREAMS, ...unrenamed('command')]) }],
  ['attach', { subresource: 'attach', options: new Map(STREAMS) }],
  ['portForward', { subresource: 'portforward', options: new Map([['port', 'ports']]) }],
]);

/** Matches the names of namespaces, Pods and containers. Such a name needs no escaping in a URL. */
const NAME = /^[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?$/;

/** Parses one of the four calls that an API server makes for a Pod. Throws a `GatewayHttpError` for any other. */
export function parseKubeletCall(url: string): KubeletCall {
  const [, path = '', search = ''] = /^\/([^?]*)\??(.*)$/s.exec(url) ?? [];
  const [verb = '', ...names] = path.split('/');
  const [namespace = '', name = '', container] = names;
  const endpoint = ENDPOINTS.get(verb);
  const length = endpoint?.subresource === 'portforward' ? 2 : 3;
  if (!endpoint || names.length !== length || !names.every((one) => NAME.test(one)))
    throw new GatewayHttpError(404, 'vcsync serves only logs, exec, attach and port-forward of the kubelet API');
  const options = [...new URLSearchParams(search)].flatMap(([key, value]) => {
    const renamed = endpoint.options.get(key);
    return renamed === undefined ? [] : [[renamed, value] as const];
  });
  return {
    subresource: endpoint.subresource,
    pod: { namespace, name },
    container,
    query: container === undefined ? options : [['container', container], ...options],
  };
}
