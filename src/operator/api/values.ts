import { at, listAt, objectAt, own, textAt, withValueAt, type JsonObject } from '../../json/value.js';
import { matchesLabels } from '../../kinds/label-selector.js';
import type { StringMap } from '../../kube/object.js';
import type { EtcdLayout } from '../../release/etcd/layout.js';
import { classRefusal, mergeValues, PATTERN_PATH, withPlaceholders } from './class-values.js';
import { derivedTenantName } from './identity.js';
import { refusal, schemaRefusal, type Refusal } from './refusal.js';
import { bundlesRefusal } from './tenant-bundles.js';
import type { TenantClass } from './tenant-class.js';
import { RELEASE_NAME, RELEASE_NAME_RULE, tenantSpecSchema, type Tenant } from './tenant.js';
import {
  etcdChangeRefusal,
  etcdLayoutOf,
  kubernetesVersionOf,
  versionChangeRefusal,
  versionSkewRefusal,
} from './upgrade.js';

/** What the objects in the Tenant's namespace say about its release. Whoever can write there can change this. */
export interface InstalledRelease {
  readonly tenantName?: string | undefined;
  readonly hostNamespacePattern?: string | undefined;
  /** The version in the API server's image. It counts only while the Tenant has no `status.kubernetesVersion`. */
  readonly kubernetesVersion?: string | undefined;
  readonly etcd?: EtcdLayout | undefined;
}

export interface ValuesInput {
  readonly tenant: Tenant;
  readonly tenantClass: TenantClass;
  readonly namespaceLabels: StringMap | undefined;
  /** The chart's values.yaml, which has the default images. It is read, but is not part of the result. */
  readonly chartDefaults: JsonObject;
  /** Values below the class's, such as the operator's own `image`. */
  readonly operatorValues?: JsonObject | undefined;
  readonly installed?: InstalledRelease | undefined;
}

/** The operator stores `tenantName` and `hostNamespacePattern` in the Tenant's status. From then on they are fixed. */
interface Identity {
  readonly tenantName: string;
  readonly hostNamespacePattern: string | undefined;
}

export interface TenantValues extends Identity {
  readonly type: 'values';
  readonly values: JsonObject;
  readonly kubernetesVersion: string | undefined;
  /**
   * For `status.kubernetesVersion`. A Tenant that takes over a release or kept data starts with their version. Otherwise
   * it could skip one, by two upgrades before it is first ready.
   */
  readonly lastReadyVersion: string | undefined;
  readonly etcd: EtcdLayout;
}

function choiceRefusal(key: 'version' | 'size', { tenant, tenantClass }: ValuesInput): Refusal | undefined {
  const name = tenant.spec[key];
  const choices = tenantClass.spec?.allow?.[`${key}s`] ?? {};
  if (name === undefined || own(choices, name) !== undefined) return undefined;
  const names = Object.keys(choices);
  const remedy = names.length > 0 ? `use one of ${names.join(', ')}` : 'it offers none, so remove the field';
  return refusal('NotAllowedByClass', `the class does not offer ${name} for spec.${key}; ${remedy}`);
}

function permissionRefusal(input: ValuesInput): Refusal | undefined {
  const { tenant, tenantClass, namespaceLabels } = input;
  const { name } = tenantClass.metadata;
  // This comes first, so that no other message tells a namespace about a class that it may not use.
  if (!matchesLabels(tenantClass.spec?.namespaceSelector, namespaceLabels)) {
    const problem = `the namespaceSelector of the TenantClass ${name} does not match this namespace`;
    return refusal('NamespaceNotAllowed', `${problem}; use another class, or ask its owner`);
  }
  if (tenant.spec.adopt && !tenantClass.spec?.allow?.adoption && tenant.status?.tenantName === undefined)
    return refusal('NotAllowedByClass', `spec.adopt needs allow.adoption in the TenantClass ${name}; ask its owner`);
  return classRefusal(tenantClass) ?? choiceRefusal('version', input) ?? choiceRefusal('size', input);
}

/** Only the operator writes the status. The namespace's objects are believed only for an adoption that the class allows. */
function identityOf({ tenant, installed }: ValuesInput, classPattern: string | undefined): Identity {
  const adopted = tenant.spec.adopt ? installed : undefined;
  const recorded = tenant.status?.tenantName === undefined ? adopted : tenant.status;
  const { tenantName, hostNamespacePattern } = recorded ?? {};
  if (tenantName !== undefined) return { tenantName, hostNamespacePattern };
  return { tenantName: derivedTenantName(tenant.metadata), hostNamespacePattern: classPattern };
}

function identityRefusal(
  { tenant, installed }: ValuesInput,
  { tenantName, hostNamespacePattern }: Identity,
  classPattern: string | undefined,
): Refusal | undefined {
  if (installed?.tenantName !== undefined && installed.tenantName !== tenantName) {
    const problem = `the release ${tenant.metadata.name} in this namespace does not have the tenant.name ${tenantName}`;
    return refusal('ImmutableSetting', `${problem}; set spec.adopt to adopt it, or give the Tenant another name`);
  }
  // An adopted release has a pattern of its own. Any other must still get the same one from its class.
  const isAdopted = tenantName !== derivedTenantName(tenant.metadata);
  const isSameMode = (classPattern === undefined) === (hostNamespacePattern === undefined);
  if (isAdopted ? isSameMode : classPattern === hostNamespacePattern) return undefined;
  const problem = `${PATTERN_PATH.join('.')} cannot change from ${hostNamespacePattern ?? 'none'} to ${classPattern ?? 'none'}`;
  return refusal('ImmutableSetting', `${problem}, since Pods and volumes cannot move; use a class that keeps it`);
}

function controlPlaneRefusal({ tenant, installed }: ValuesInput, effective: JsonObject): Refusal | undefined {
  if (at(effective, 'controlPlane', 'enabled') === false) {
    const problem = "controlPlane.enabled cannot be false, because a Tenant needs the chart's control plane";
    return refusal('InvalidClass', `the TenantClass ${tenant.spec.className}: ${problem}; remove it`);
  }
  const running = tenant.status?.kubernetesVersion ?? installed?.kubernetesVersion;
  return (
    versionChangeRefusal(running, kubernetesVersionOf(effective)) ??
    versionSkewRefusal(effective) ??
    etcdChangeRefusal(installed?.etcd, etcdLayoutOf(effective, tenant.metadata))
  );
}

function classValuesOf({ tenant, tenantClass, operatorValues = {} }: ValuesInput): JsonObject {
  const { values = {}, allow = {} } = tenantClass.spec ?? {};
  const chosen = (key: 'version' | 'size'): JsonObject => {
    const name = tenant.spec[key];
    return name === undefined ? {} : objectAt(allow[`${key}s`], name);
  };
  const ofClass = withPlaceholders(mergeValues(values, chosen('version'), chosen('size')), tenant.metadata);
  // The operator's tag or digest would not fit an image of the class's own.
  const hasOwnImage = at(ofClass, 'image', 'repository') !== undefined;
  return mergeValues(hasOwnImage ? withValueAt(operatorValues, ['image'], undefined) : operatorValues, ofClass);
}

/**
 * Returns the chart's values for a Tenant, or why it is refused. Of the Tenant's own text, only its name, its namespace
 * and its checked bundles reach the values. Everything else in its spec only chooses among what the class wrote.
 */
export function valuesFor(input: ValuesInput): TenantValues | Refusal {
  const { tenant, tenantClass, chartDefaults } = input;
  if (!RELEASE_NAME.test(tenant.metadata.name)) return refusal('InvalidSpec', RELEASE_NAME_RULE);
  const earlyRefusal =
    schemaRefusal('InvalidSpec', tenantSpecSchema, tenant.spec, ['spec']) ?? permissionRefusal(input);
  if (earlyRefusal) return earlyRefusal;

  const { bundles = [], sleep, deletionPolicy } = tenant.spec;
  const classValues = classValuesOf(input);
  const effective = mergeValues(chartDefaults, classValues);
  const classPattern = textAt(classValues, ...PATTERN_PATH);
  const identity = identityOf(input, classPattern);
  const refused =
    bundlesRefusal(bundles, tenantClass.spec?.allow?.bundles ?? {}, classValues) ??
    identityRefusal(input, identity, classPattern) ??
    controlPlaneRefusal(input, effective);
  if (refused) return refused;

  const { tenantName, hostNamespacePattern: pattern } = identity;
  const values = mergeValues(classValues, {
    tenant: {
      name: tenantName,
      ...(pattern !== undefined && { hostNamespaces: { pattern } }),
      ...(bundles.length > 0 && { bundles: [...listAt(classValues, 'tenant', 'bundles'), ...bundles] }),
    },
    ...(sleep && { sleep }),
    ...(deletionPolicy === 'DeleteData' && { uninstall: { deleteData: true } }),
  });
  const etcd = etcdLayoutOf(effective, tenant.metadata);
  const isFirstInstall = tenant.status?.tenantName === undefined;
  const lastReadyVersion =
    tenant.status?.kubernetesVersion ?? (isFirstInstall ? input.installed?.kubernetesVersion : undefined);
  return {
    type: 'values',
    values,
    kubernetesVersion: kubernetesVersionOf(effective),
    lastReadyVersion,
    etcd,
    ...identity,
  };
}
