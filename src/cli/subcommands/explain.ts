import { explainObject, type ExplainRequest } from '../../commands/explain/explain.js';
import { explainFromRecord } from '../../commands/explain/from-record.js';
import type { Explanation } from '../../commands/explain/schema.js';
import { openTarget, type Target, type TargetFlags } from '../../commands/target.js';
import { UnknownResourceError } from '../../kube/discovery/discovery.js';
import { nameOfKey } from '../../kube/object.js';
import { FROM_HOST, TO_HOST } from '../../mirror/kinds/catalog.js';
import { findKindBySpelling } from '../../mirror/kinds/resource-spellings.js';
import { EXIT } from '../../runtime/exit-status.js';
import { setUp, type TenantSetup } from '../../runtime/setup/setup.js';
import { explanationText } from '../explanation-text.js';
import { setupOptionsOf, type Io } from '../io.js';
import { objectOperands } from '../object-operands.js';
import { Progress } from '../progress.js';
import type { OutputFormat } from '../report-text.js';
import { colorsFor, jsonText, printError, printWarnings } from '../terminal.js';

const OBJECT_NAME = /^([^/\s]+\/)?[^/\s]+$/;

/** Returns a message if the operands cannot name an object. */
async function requestOf({ virtual }: TenantSetup, spelling: string, text: string): Promise<ExplainRequest | string> {
  try {
    const builtIn = findKindBySpelling([...TO_HOST, ...FROM_HOST], spelling);
    const resource = builtIn?.resource ?? (await virtual.client.discovery.resource(spelling));
    const { namespace, name } = nameOfKey(text);
    if (resource.namespaced) return { resource, name: { namespace: namespace ?? 'default', name } };
    return namespace === undefined
      ? { resource, name: { name } }
      : `${resource.plural} have no namespace; write ${name}`;
  } catch (error) {
    if (error instanceof UnknownResourceError) return error.message;
    throw error;
  }
}

/** Returns a message if the command line does not say which object is meant. */
async function explanationOf(target: Target, spelling: string, text: string, io: Io): Promise<Explanation | string> {
  if (!OBJECT_NAME.test(text) || text.split('/').some((part) => part === '.' || part === '..'))
    return `${JSON.stringify(text)} is not the name of an object; write NAMESPACE/NAME, or NAME`;
  const { release } = target;
  const outage = await release?.findOutage();
  if (release && outage !== undefined) return explainFromRecord(release, { spelling, key: text, outage });
  const { config, tenants } = await setUp(target.origin, target.options);
  const [tenant] = tenants;
  if (!tenant || tenants.length > 1)
    return `say whose object it is with --tenant; the tenants are ${tenants.map((one) => one.tenant.name).join(', ')}`;
  const request = await requestOf(tenant, spelling, text);
  if (typeof request === 'string') return request;
  return new Progress(io, 'Planning').during(explainObject(config, tenant, request, io.signal));
}

export async function explainCommand(
  options: TargetFlags & { output?: OutputFormat },
  operands: string[],
  io: Io,
): Promise<number> {
  const parsed = objectOperands(operands, options.config, io);
  if (!parsed) return EXIT.badInput;
  const { releaseName, spelling, text } = parsed;
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const found = await explanationOf(target, spelling, text, io);
  if (typeof found === 'string') {
    printError(io, found);
    return EXIT.badInput;
  }
  const explanation = { ...found, warnings: [...(target.release?.warnings ?? []), ...found.warnings] };
  io.stdout.write(
    options.output === 'json' ? jsonText(explanation) : explanationText(explanation, colorsFor(io.stdout, io.env)),
  );
  printWarnings(io, explanation.warnings);
  for (const error of explanation.errors) printError(io, error);
  return explanation.errors.length > 0 || explanation.state === 'notFound' ? EXIT.failed : EXIT.done;
}
