import { SECRETS } from '../../converge/record/store.js';
import { parsePaths } from '../../json/path.js';
import { namesAt } from './editing.js';
import { annotation, type KindSync } from '../kind.js';
import { SERVICE_ACCOUNTS } from '../resources.js';

/**
 * ServiceAccounts are mirrored for a cloud's workload identity, which reads the annotations of a Pod's ServiceAccount.
 */
export const serviceAccounts: KindSync = {
  resource: SERVICE_ACCOUNTS,
  lifecycle: 'plain',
  // The tenant's API server has already enforced the list of Secrets. With no list, the host would refuse every Pod.
  fields: { withheld: [...parsePaths('secrets'), annotation('kubernetes.io/enforce-mountable-secrets')] },
  references: namesAt({ 'imagePullSecrets[*].name': SECRETS }),
  toHost: (account) => ({ ...account, automountServiceAccountToken: false }),
};
