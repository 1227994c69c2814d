import type { Scenario } from './scenario.js';
import { claim, claimDeletion } from './scenarios/claim.js';
import { hostNamespaces } from './scenarios/host-namespaces.js';
import { job } from './scenarios/job.js';
import { lostLease } from './scenarios/lease.js';
import { pod } from './scenarios/pod.js';
import { lateWatches, refusedSecret, sameName } from './scenarios/races.js';
import { bundle, bundleCreateFirst } from './scenarios/bundle.js';
import { importOperatorSecret, importSecret, importService } from './scenarios/imports.js';
import { replaceBlock, replaceCreateFirst, replaceIgnore, replaceRecreate } from './scenarios/replace-copy.js';
import { replaceCommand, replaceOrphan } from './scenarios/replace-orphan.js';
import { gatewayService } from './scenarios/gateway-service.js';
import { operatorCreate, operatorDelete } from './scenarios/operator.js';
import { teardown } from './scenarios/teardown.js';
import { twoTenants } from './scenarios/two-tenants.js';

export const SCENARIOS: readonly Scenario[] = [
  claim,
  claimDeletion,
  pod,
  job,
  hostNamespaces,
  lateWatches,
  sameName,
  refusedSecret,
  lostLease,
  replaceBlock,
  replaceIgnore,
  replaceRecreate,
  replaceOrphan,
  replaceCreateFirst,
  replaceCommand,
  bundle,
  bundleCreateFirst,
  importService,
  importSecret,
  importOperatorSecret,
  gatewayService,
  teardown,
  twoTenants,
  operatorCreate,
  operatorDelete,
];
