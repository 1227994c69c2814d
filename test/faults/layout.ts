// Where the copies are on the host, with and without `hostNamespaces`. Of the product, only its translated names are used.
import { translatedName } from '../../src/mirror/mapping/names.js';

export const TENANT = 'team';
export const HOST_NAMESPACE = 'team-host';
export const NAMESPACE_PREFIX = 'of-team-';

export interface Layout {
  readonly hasHostNamespaces: boolean;
  /** The host's namespace and name for an object of the tenant. */
  placeOf(name: string, namespace?: string): { namespace: string | undefined; name: string };
}

export const layoutOf = (hasHostNamespaces: boolean): Layout => ({
  hasHostNamespaces,
  placeOf: (name, namespace) =>
    hasHostNamespaces && namespace
      ? { namespace: NAMESPACE_PREFIX + namespace, name }
      : { namespace: namespace && HOST_NAMESPACE, name: translatedName(TENANT, { namespace, name }) },
});
