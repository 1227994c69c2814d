import { isIP } from 'node:net';
import { SECRETS } from '../../../converge/record/store.js';
import { at, entries, listAt, numberAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { SyncContext } from '../../sync-context.js';
import { CONFIG_MAPS, SERVICES } from '../../resources.js';
import { addressForPods } from '../services/address-for-pods.js';
import { isControlPlaneService } from '../services/services.js';

type EnvVariable = readonly [name: string, value: string];

const upper = (name: string): string => name.toUpperCase().replaceAll('-', '_');
const hostInUrl = (host: string): string => (isIP(host) === 6 ? `[${host}]` : host);

/** Returns the environment variables that the kubelet sets for one Service, including Docker's link variables. */
function variablesOf(name: string, host: string, ports: readonly Json[]): EnvVariable[] {
  const prefix = upper(name);
  const portOf = (port: Json | undefined): string => String(numberAt(port, 'port') ?? '');
  const protocolOf = (port: Json | undefined): string => textAt(port, 'protocol') ?? 'TCP';
  const urlOf = (port: Json | undefined): string =>
    `${protocolOf(port).toLowerCase()}://${hostInUrl(host)}:${portOf(port)}`;
  const each = ports.flatMap((port): EnvVariable[] => {
    const link = `${prefix}_PORT_${portOf(port)}_${protocolOf(port)}`;
    const portName = textAt(port, 'name');
    const named: EnvVariable[] = portName ? [[`${prefix}_SERVICE_PORT_${upper(portName)}`, portOf(port)]] : [];
    return [
      ...named,
      [link, urlOf(port)],
      [`${link}_PROTO`, protocolOf(port).toLowerCase()],
      [`${link}_PORT`, portOf(port)],
      [`${link}_ADDR`, host],
    ];
  });
  return [
    [`${prefix}_SERVICE_HOST`, host],
    [`${prefix}_SERVICE_PORT`, portOf(ports[0])],
    [`${prefix}_PORT`, urlOf(ports[0])],
    ...each,
  ];
}

/**
 * Returns the variables for all Services. Those of the API server are always included, to override the host kubelet's.
 */
export function serviceVariables(context: SyncContext): EnvVariable[] {
  const { apiAddress = { host: 'kubernetes.default.svc', port: 443 } } = context.tenant;
  const api = variablesOf('kubernetes', apiAddress.host, [{ name: 'https', port: apiAddress.port }]);
  const hidden = variablesOf('kubernetes', apiAddress.host, [{ port: 443 }]).filter(([name]) => name.includes('_443_'));
  const linked =
    at(context.source, 'spec', 'enableServiceLinks') === false
      ? []
      : context.cache.counterpartsInNamespace(SERVICES, context.source.metadata.namespace);
  const services = linked.flatMap((service) => {
    const { source } = service;
    if (!source || isControlPlaneService(source)) return [];
    const address = addressForPods(service, context);
    return address ? variablesOf(source.metadata.name, address, listAt(source, 'spec', 'ports')) : [];
  });
  const https = `tcp://${hostInUrl(apiAddress.host)}:${apiAddress.port}`;
  const redirected = hidden.map(([name, value]): EnvVariable => [
    name,
    name.endsWith('_TCP') ? https : name.endsWith('_PORT') ? String(apiAddress.port) : value,
  ]);
  return [...new Map([...redirected, ...api, ...services])].sort(([a], [b]) => (a < b ? -1 : 1));
}

/**
 * Returns the variables that a container sets itself. A Service's variable would otherwise override one from `envFrom`.
 */
function ownNames(container: Json | undefined, context: SyncContext): Set<string | undefined> {
  const names = new Set(listAt(container, 'env').map((variable) => textAt(variable, 'name')));
  for (const from of listAt(container, 'envFrom')) {
    const [resource, name] = at(from, 'secretRef')
      ? [SECRETS, textAt(from, 'secretRef', 'name')]
      : [CONFIG_MAPS, textAt(from, 'configMapRef', 'name')];
    const object = name
      ? context.needs.readLive(resource, { namespace: context.source.metadata.namespace, name })
      : undefined;
    for (const [key] of entries(object?.data)) names.add((textAt(from, 'prefix') ?? '') + key);
  }
  return names;
}

/**
 * Adds the Services' variables to each container of a list. They come first, because its own variables may use them.
 */
export function withVariables(
  spec: JsonObject,
  list: string,
  variables: readonly EnvVariable[],
  context: SyncContext,
): Json[] | undefined {
  const containers = listAt(spec, list).map((container, index) => {
    const own = ownNames(listAt(context.source, 'spec', list)[index], context);
    const added = variables.filter(([name]) => !own.has(name)).map(([name, value]) => ({ name, value }));
    return { ...(container as JsonObject), env: [...added, ...listAt(container, 'env')] };
  });
  return containers.length > 0 ? containers : undefined;
}
