import type { Scenario } from './scenario.js';
import { claim } from './scenarios/claim.js';

export const SCENARIOS: readonly Scenario[] = [claim, ];
