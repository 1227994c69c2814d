// Removes each part of an object that claims a host name outside `isolation.allow.hostnames`.
import { formatPath } from '../../../json/path.js';
import { at, entries, listAt, objectAt, textAt, withValueAt, type Json } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { Translate } from '../../kind.js';
import type { SyncContext } from '../../sync-context.js';
import { refuseAll, Untranslatable, type FieldRefusal } from '../../untranslatable.js';
import { ALB_CONDITIONS, hostnamesInAnnotation, isHostnameAllowed } from './hostnames.js';

const KEY = 'isolation.allow.hostnames';
/** Listeners of these protocols take a port, and no name. */
const PROTOCOLS_WITHOUT_NAMES = ['TCP', 'UDP'];
/** How many refused parts of one object are reported. */
const MAX_REFUSALS = 10;

/** Checks the names of one object, and collects the reasons for those that it refuses. */
class HostnameCheck {
  readonly refusals: FieldRefusal[] = [];

  constructor(private readonly patterns: readonly string[]) {}

  /** A missing name means every name. */
  allows(field: string, name: Json | undefined): boolean {
    if (typeof name !== 'string' || name === '')
      return this.refuse(field, `with no host name, this would apply to every name; give a name that ${this.limit}`);
    return (
      isHostnameAllowed(this.patterns, name) ||
      this.refuse(field, `the host name "${name.slice(0, 253)}" is not allowed; use a name that ${this.limit}`)
    );
  }

  refuse(field: string, reason: string): false {
    const isKnown = this.refusals.some((one) => one.field === field && one.reason === reason);
    if (!isKnown && this.refusals.length < MAX_REFUSALS) this.refusals.push({ field, reason });
    return false;
  }

  private get limit(): string {
    return `${KEY} allows (${this.patterns.join(', ') || 'none'}), or ask the platform team to add one`;
  }
}

/** Returns the object without its refused parts, or undefined if it cannot do without them. */
export type AllowedPart = (object: KubeObject, check: HostnameCheck) => KubeObject | undefined;

function withAllowedAnnotations(
  object: KubeObject,
  parent: readonly string[],
  check: HostnameCheck,
  ruleHosts: readonly string[] = [],
): KubeObject {
  const path = [...parent, 'annotations'];
  return entries(at(object, ...path)).reduce((rest, [key, value]) => {
    const field = formatPath([...path, key]);
    const names = hostnamesInAnnotation(key, typeof value === 'string' ? value : '', ruleHosts);
    const isAllowed = names
      ? names.every((name) => check.allows(field, name))
      : check.refuse(field, `the names that this adds cannot be checked against ${KEY}; remove it`);
    return isAllowed ? rest : withValueAt(rest, [...path, key], undefined);
  }, object);
}

function allowedTls(ingress: KubeObject, check: HostnameCheck): Json[] | undefined {
  const tls = listAt(ingress, 'spec', 'tls').flatMap((entry) => {
    const named = listAt(entry, 'hosts');
    if (named.length === 0) check.allows('spec.tls[*].hosts', undefined);
    const hosts = named.filter((host) => check.allows('spec.tls[*].hosts', host));
    return hosts.length > 0 ? [{ ...objectAt(entry), hosts }] : [];
  });
  return tls.length > 0 ? tls : undefined;
}

export const allowedPartOfIngress: AllowedPart = (ingress, check) => {
  const { defaultBackend, ...spec } = objectAt(ingress, 'spec');
  const rules = listAt(spec, 'rules').filter((rule) => check.allows('spec.rules[*].host', at(rule, 'host')));
  if (defaultBackend)
    check.refuse(
      'spec.defaultBackend',
      `this can take requests for names outside ${KEY}; use a rule with a host and the path /`,
    );
  const tls = allowedTls(ingress, check);
  const hosts = rules.map((rule) => textAt(rule, 'host') ?? '');
  const allowed = withAllowedAnnotations({ ...ingress, spec: { ...spec, rules, tls } }, ['metadata'], check, hosts);
  // Without its conditions, a rule would admit requests that the tenant meant to keep out.
  const hasLostConditions = Object.keys(ingress.metadata.annotations ?? {}).some(
    (key) => ALB_CONDITIONS.test(key) && allowed.metadata.annotations?.[key] === undefined,
  );
  return rules.length > 0 && !hasLostConditions ? allowed : undefined;
};

export const allowedPartOfGateway: AllowedPart = (gateway, check) => {
  const listeners = listAt(gateway, 'spec', 'listeners').filter((listener) => {
    const hostname = at(listener, 'hostname');
    const takesNoName = !hostname && PROTOCOLS_WITHOUT_NAMES.includes(textAt(listener, 'protocol') ?? '');
    return takesNoName || check.allows('spec.listeners[*].hostname', hostname);
  });
  const allowed = [['metadata'], ['spec', 'infrastructure']].reduce(
    (object, parent) => withAllowedAnnotations(object, parent, check),
    withValueAt(gateway, ['spec', 'listeners'], listeners),
  );
  return listeners.length > 0 ? allowed : undefined;
};

/** For a TCPRoute or a UDPRoute, which have no host names of their own. */
export const allowedPartOfPortRoute: AllowedPart = (route, check) => withAllowedAnnotations(route, ['metadata'], check);

export const allowedPartOfRoute: AllowedPart = (route, check) => {
  const named = listAt(route, 'spec', 'hostnames');
  if (named.length === 0) check.allows('spec.hostnames', undefined);
  const hostnames = named.filter((name) => check.allows('spec.hostnames', name));
  const allowed = withAllowedAnnotations(withValueAt(route, ['spec', 'hostnames'], hostnames), ['metadata'], check);
  return hostnames.length > 0 ? allowed : undefined;
};

/** Leaves out a Service's annotations that claim a name which is not allowed, such as those for external-dns. */
export function withAllowedServiceHostnames(service: KubeObject, { tenant, problems }: SyncContext): KubeObject {
  const patterns = tenant.isolation.allow.hostnames;
  if (!patterns) return service;
  const check = new HostnameCheck(patterns);
  const allowed = withAllowedAnnotations(service, ['metadata'], check);
  for (const { field, reason } of check.refusals) problems.warn(field, `left out: ${reason}`);
  return allowed;
}

function hasRefusedNames(object: KubeObject, allowedPart: AllowedPart, patterns: readonly string[]): boolean {
  const check = new HostnameCheck(patterns);
  allowedPart(object, check);
  return check.refusals.length > 0;
}

/**
 * Translates only the allowed part of an object. A refused object normally keeps its copy. If both the object and the
 * copy have a host name that is not allowed, the copy is deleted instead.
 */
export function withHostnameLimit(allowedPart: AllowedPart, translate: Translate): Translate {
  return (object, context) => {
    const patterns = context.tenant.isolation.allow.hostnames;
    if (!patterns) return translate(object, context);
    const check = new HostnameCheck(patterns);
    const allowed = allowedPart(object, check);
    try {
      if (!allowed) refuseAll(check.refusals);
      const translated = allowed && translate(allowed, context);
      for (const { field, reason } of check.refusals) context.problems.refusePart(field, `left out: ${reason}`);
      return translated;
    } catch (error) {
      const { copy } = context;
      // The copy alone is no proof, because a patch or the host may have given it a name.
      const claimsRefusedName = check.refusals.length > 0 && copy && hasRefusedNames(copy, allowedPart, patterns);
      if (!(error instanceof Untranslatable) || !claimsRefusedName) throw error;
      for (const { field, reason } of error.refusals) context.problems.refusePart(field, reason);
      return undefined;
    }
  };
}
