import { explainObject, type ExplainRequest } from '../../commands/explain/explain.js';
import { UnknownResourceError } from '../../kube/discovery/discovery.js';
import { nameOfKey } from '../../kube/object.js';
import { FROM_HOST, TO_HOST } from '../../mirror/kinds/catalog.js';
import { findKindBySpelling } from '../../mirror/kinds/resource-spellings.js';
import { EXIT } from '../../runtime/exit-status.js';
import { setUp, type TenantSetup } from '../../runtime/setup/setup.js';
import { explanationText } from '../explanation-text.js';
import { setupOptionsOf, type Io } from '../io.js';
import { Progress } from '../progress.js';
import type { OutputFormat } from '../report-text.js';
import { colorsFor, printError, jsonText } from '../terminal.js';

const OBJECT_NAME = /^([^/\s]+\/)?[^/\s]+$/;

/** Returns a message if the operands cannot name an object. */
async function requestOf({ virtual }: TenantSetup, spelling: string, text: string): Promise<ExplainRequest | string> {
  if (!OBJECT_NAME.test(text) || text.split('/').some((part) => part === '.' || part === '..'))
    return `${JSON.stringify(text)} is not the name of an object; write NAMESPACE/NAME, or NAME`;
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

export async function explainCommand(
  options: { config: string; tenant?: string; output?: OutputFormat },
  [spelling = '', text = '']: string[],
  io: Io,
): Promise<number> {
  const { config, tenants } = await setUp(options.config, setupOptionsOf(io, options));
  const [tenant] = tenants;
  if (!tenant || tenants.length > 1) {
    printError(
      io,
      `say whose object it is with --tenant; the tenants are ${tenants.map((one) => one.tenant.name).join(', ')}`,
    );
    return EXIT.badInput;
  }
  const request = await requestOf(tenant, spelling, text);
  if (typeof request === 'string') {
    printError(io, request);
    return EXIT.badInput;
  }
  const explanation = await new Progress(io, 'Planning').during(explainObject(config, tenant, request, io.signal));
  io.stdout.write(
    options.output === 'json' ? jsonText(explanation) : explanationText(explanation, colorsFor(io.stdout, io.env)),
  );
  for (const warning of explanation.warnings) printError(io, `warning: ${warning}`);
  for (const error of explanation.errors) printError(io, error);
  return explanation.errors.length > 0 || explanation.state === 'notFound' ? EXIT.failed : EXIT.done;
}
