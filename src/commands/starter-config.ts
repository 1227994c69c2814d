import type { TenantConfig } from '../config/schema.js';
import { formatYaml } from '../yaml/format.js';
import type { JsonObject } from '../json/value.js';
import type { TenantLocation } from './config-flags.js';

const indented = (keys: JsonObject, spaces: number): string =>
  formatYaml(keys).trimEnd().replace(/^/gm, ' '.repeat(spaces));

const FOR_PODS = `
    # The tenant's API server as Pods on the host reach it. Without it, Pods run but cannot call the API.
    # apiAddress: 10.96.4.2:443

    # By default, the tenant's Pods must meet the baseline Pod Security Standard, and can use only imported classes.
    # isolation:
    #   allow: { storageClasses: [standard] }
    #   force: { nodeSelector: { pool: tenants } }
`;

/** Returns a valid config. Each setting that is commented out is also valid when its `# ` is removed. */
export function starterConfig(
  { name, hostNamespace, host, virtual }: TenantLocation,
  preset: TenantConfig['preset'],
): string {
  return `# Check this file with "vcsync check -c FILE". Its paths are relative to its own folder.
# For help in an editor, run "vcsync schema > vcsync.schema.json", and make the first line of this file
# "# yaml-language-server: $schema=vcsync.schema.json".
apiVersion: vcsync.io/v1alpha1
kind: Config

# The cluster that gets the copies. Without a kubeconfig, vcsync uses the in-cluster credentials, or else KUBECONFIG.
host:
${indented(host, 2)}

# Where "vcsync run" serves /healthz, /readyz and /metrics.
# listen: 127.0.0.1:8080

tenants:
  # Every copy is labeled with this name, so a renamed tenant is a new tenant.
  - ${formatYaml({ name }).trimEnd()}
${indented(virtual, 4)}

    # The host namespace for the tenant's copies and vcsync's records. It must exist.
${indented({ hostNamespace }, 4)}

    # "workloads" mirrors Pods, Services, PVCs and what they refer to. "none" mirrors only what toHost lists.
    preset: ${preset}

    # Resources to mirror to the host, named as for kubectl. "false" turns one off.
    toHost:
      ${preset === 'none' ? '' : '# '}storageclasses: {}
      # ingresses: {}
      # configmaps: { all: true }

    # Resources to import from the host into the tenant cluster.
    fromHost:
      # ingressclasses: { selector: { matchLabels: { shared: 'true' } } }
${preset === 'workloads' ? FOR_PODS : ''}
    # Manifests that are kept applied in the tenant cluster, from a folder, git or a chart repository.
    bundles:
      # - name: base
      #   source: { path: ./base }
      #   prune: true

# What to do when an immutable field differs. With no rule the object is left as it is, and reported as blocked.
replaceRules:
  # - match: { kind: StorageClass }
  #   strategy: recreate
`;
}
