import { bundlesSchema } from '../../config/bundle-schema.js';
import { entries, listAt, textAt, type Json, type JsonObject } from '../../json/value.js';
import { isWithin, parsePlainUrl, PLAIN_URL_RULE } from './allowed-url.js';
import { refusal, schemaRefusal, type Refusal } from './refusal.js';
import type { AllowedBundles } from './tenant-class.js';
import type { TenantBundle } from './tenant.js';

/** The chart's own bundle. The name is reserved even while DNS is off, because the class may turn it on. */
const DNS_BUNDLE = 'coredns';

/**
 * Helm writes the bundles into the syncer's config as YAML 1.1. It takes three more characters for line breaks than the
 * syncer does, and does not quote the merge key. With any of them, the syncer would not read what was checked here.
 */
function isMisreadInConfig(value: Json): boolean {
  if (typeof value === 'string') return /[\u0085\u2028\u2029]/.test(value);
  if (Array.isArray(value)) return value.some(isMisreadInConfig);
  return entries(value).some(([key, item]) => key === '<<' || isMisreadInConfig(key) || isMisreadInConfig(item));
}

function urlRefusal(field: string, text: string, { urls = [] }: AllowedBundles): Refusal | undefined {
  const url = parsePlainUrl(text);
  // The URL is not quoted, because it may hold a password.
  if (!url) return refusal('InvalidSpec', `${field} ${PLAIN_URL_RULE}`);
  if (urls.map(parsePlainUrl).some((allowed) => allowed && isWithin(url, allowed))) return undefined;
  const remedy = urls.length > 0 ? `use one at or below ${urls.join(', ')}` : 'it has no allow.bundles.urls';
  return refusal('NotAllowedByClass', `${field} is not a URL that the class allows; ${remedy}`);
}

function sourceRefusal(field: string, { source }: TenantBundle, allowed: AllowedBundles): Refusal | undefined {
  const { git, chart, inline, helm, kustomize } = source;
  const needs = (what: string): Refusal =>
    refusal('NotAllowedByClass', `${field} needs ${what} in the class; ask its owner, or use another source`);
  const ofUrl =
    (git && urlRefusal(`${field}.git.url`, git.url, allowed)) ??
    (chart && urlRefusal(`${field}.chart.repository`, chart.repository, allowed));
  if (ofUrl) return ofUrl;
  if (inline !== undefined && !allowed.inline) return needs('allow.bundles.inline');
  if ((chart ?? helm) && !allowed.renderers?.includes('helm')) return needs('helm under allow.bundles.renderers');
  if (kustomize && !allowed.renderers?.includes('kustomize')) return needs('kustomize under allow.bundles.renderers');
  return undefined;
}

/** Checks a Tenant's bundles against its class. They must have passed `tenantSpecSchema`, which limits their keys. */
export function bundlesRefusal(
  bundles: readonly TenantBundle[],
  allowed: AllowedBundles,
  classValues: JsonObject,
): Refusal | undefined {
  const reserved = [DNS_BUNDLE, ...listAt(classValues, 'tenant', 'bundles').map((bundle) => textAt(bundle, 'name'))];
  for (const [index, bundle] of bundles.entries()) {
    const field = `spec.bundles[${index}]`;
    if (reserved.includes(bundle.name))
      return refusal('NotAllowedByClass', `${field}.name: ${bundle.name} is a bundle of the class; use another name`);
    if (isMisreadInConfig(bundle))
      return refusal('InvalidSpec', `${field} has a key "<<", or the line break U+0085, U+2028 or U+2029; remove it`);
    const refused = sourceRefusal(`${field}.source`, bundle, allowed);
    if (refused) return refused;
  }
  // The syncer would reject its whole config for one bad bundle. This also keeps each path inside its repository.
  return schemaRefusal('InvalidSpec', bundlesSchema, [...bundles], ['spec', 'bundles']);
}
