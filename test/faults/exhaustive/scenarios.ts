import type { Scenario } from './scenario.js';
import { claim } from './scenarios/claim.js';
import { bundle, bundleCreateFirst } from './scenarios/bundle.js';
import { importOperatorSecret, importSecret, importService } from './scenarios/imports.js';
import { replaceBlock, replaceCreateFirst, replaceIgnore, replaceRecreate } from './scenarios/replace-copy.js';
import { replaceCommand, replaceOrphan } from './scenarios/replace-orphan.js';

export const SCENARIOS: readonly Scenario[] = [
  claim,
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
];
