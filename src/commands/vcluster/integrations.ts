// Converts vcluster's integrations to the settings of the examples in config/examples/operators, which explain each patch.
import { labelSelectorSchema } from '../../config/selector-schema.js';
import type { Json, JsonObject } from '../../json/value.js';
import type { ValuesKey } from './values.js';

export interface Integration {
  readonly toHost: JsonObject;
  readonly fromHost: JsonObject;
  readonly notes: readonly string[];
}

const NONE: Integration = { toHost: {}, fromHost: {}, notes: [] };

const removed = (...paths: string[]): JsonObject[] => paths.map((path) => ({ path, remove: true }));

function certificateOptions(issuer: string): JsonObject {
  const identities = ['subject', 'literalSubject', 'ipAddresses', 'uris', 'emailAddresses', 'otherNames'];
  return {
    references: [
      {
        path: 'spec.secretName',
        resource: 'secrets',
        direction: 'fromHost',
        ownerAnnotation: 'cert-manager.io/certificate-name',
      },
      { path: 'spec.keystores.jks.passwordSecretRef.name', resource: 'secrets' },
      { path: 'spec.keystores.pkcs12.passwordSecretRef.name', resource: 'secrets' },
    ],
    hostOwned: ['spec.revisionHistoryLimit'],
    patches: [
      { path: 'spec.issuerRef', set: { group: 'cert-manager.io', kind: 'ClusterIssuer', name: issuer } },
      ...removed(...[...identities, 'isCA', 'usages', 'secretTemplate'].map((field) => `spec.${field}`)),
      ...removed('metadata.annotations'),
    ],
  };
}

function externalSecretOptions(store: string): JsonObject {
  return {
    references: [
      { path: 'spec.target.name', resource: 'secrets', direction: 'fromHost', defaultsToOwnName: true },
      { path: 'spec.target.template.templateFrom[*].secret.name', resource: 'secrets' },
      { path: 'spec.target.template.templateFrom[*].configMap.name', resource: 'configmaps' },
    ],
    patches: [
      { path: 'spec.secretStoreRef', set: { kind: 'ClusterSecretStore', name: store } },
      ...removed('spec.data[*].sourceRef', 'spec.dataFrom[*].sourceRef'),
      { path: 'spec.target.creationPolicy', set: 'Owner' },
      ...removed('spec.target.manifest', 'spec.target.template.metadata'),
      { path: 'spec.target.template.templateFrom[*].target', set: 'Data' },
    ],
  };
}

/** Older releases of vcluster write `labels` for `matchLabels`. */
function selectorOf(key: ValuesKey): Json | undefined {
  if (key.at('selector', 'labels').value === undefined) return key.at('selector').take(labelSelectorSchema);
  const matchLabels = key.at('selector', 'labels').take(labelSelectorSchema.shape.matchLabels);
  return matchLabels && { matchLabels };
}

/** Returns the resource's options, or undefined if it is turned off. */
function ifEnabled(key: ValuesKey, byDefault: boolean, options: JsonObject = {}): JsonObject | undefined {
  if (key.at('enabled').flag() ?? byDefault) return { selector: selectorOf(key), ...options };
  key.markDisabled();
  return undefined;
}

function certManagerOf(key: ValuesKey, tenantName: string): Integration {
  const sync = key.at('sync');
  const certificates = ifEnabled(sync.at('toHost', 'certificates'), true, certificateOptions(tenantName));
  sync
    .at('toHost', 'issuers')
    .omitIfOn("an Issuer could act with cert-manager's credentials; use a ClusterIssuer", true);
  const note =
    `Every Certificate uses the ClusterIssuer ${tenantName}, and a tenant's Issuers are not mirrored. Change that name in the patches, ` +
    'and limit the domains as config/examples/operators/cert-manager.yaml does';
  return {
    toHost: { 'certificates.cert-manager.io': certificates },
    fromHost: { 'clusterissuers.cert-manager.io': ifEnabled(sync.at('fromHost', 'clusterIssuers'), true) },
    notes: certificates ? [note] : [],
  };
}

function externalSecretsOf(key: ValuesKey, tenantName: string): Integration {
  // Older releases of vcluster have the resources directly under `sync`.
  const resource = (side: string, name: string): ValuesKey =>
    key.at('sync', side, name).isSet ? key.at('sync', side, name) : key.at('sync', name);
  const group = [key.at('version').text(), 'external-secrets.io'].filter(Boolean).join('.');
  const externalSecrets = ifEnabled(resource('toHost', 'externalSecrets'), true, externalSecretOptions(tenantName));
  resource('toHost', 'stores').omitIfOn(
    "a SecretStore could act with the operator's credentials; use a ClusterSecretStore",
  );
  key.at('webhook').omitIfOn("the host's webhooks see each copy, and a refusal comes back as an Event");
  const note = `Every ExternalSecret uses the ClusterSecretStore ${tenantName}. Change that name in the patches to a store that holds only this tenant's keys`;
  return {
    toHost: { [`externalsecrets.${group}`]: externalSecrets },
    fromHost: { [`clustersecretstores.${group}`]: ifEnabled(resource('fromHost', 'clusterStores'), false) },
    notes: externalSecrets ? [note] : [],
  };
}

/** Converts the integrations for cert-manager and for the External Secrets Operator. */
export function integrationsOf(integrations: ValuesKey, tenantName: string): Integration {
  const convert = (name: string, converter: typeof certManagerOf): Integration => {
    const key = integrations.at(name);
    if (!key.isSet) return NONE;
    if (key.at('enabled').flag()) return converter(key, tenantName);
    key.markDisabled();
    return NONE;
  };
  const [first, second] = [convert('certManager', certManagerOf), convert('externalSecrets', externalSecretsOf)];
  return {
    toHost: { ...first.toHost, ...second.toHost },
    fromHost: { ...first.fromHost, ...second.fromHost },
    notes: [...first.notes, ...second.notes],
  };
}
