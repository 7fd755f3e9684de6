/*
 * Lends CREATE EVENT TRIGGER, and nothing else, to the members of one role, as managed services do.
 * The trigger then belongs to whoever made it. Its function runs with no more rights than its own owner's.
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

#define LENT_TO "event_trigger_makers"

void _PG_init(void);

static void
run_utility(PlannedStmt *plan, const char *text, bool read_only, ProcessUtilityContext context,
			ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *done)
{
	Oid			caller;
	int			security;
	bool		lent;

	GetUserIdAndSecContext(&caller, &security);
	lent = IsA(plan->utilityStmt, CreateEventTrigStmt) && has_privs_of_role(caller, get_role_oid(LENT_TO, true));

	/* After an error, the transaction's abort puts the user back. */
	if (lent)
		SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security | SECURITY_LOCAL_USERID_CHANGE);
	standard_ProcessUtility(plan, text, read_only, context, params, environment, dest, done);
	if (lent)
	{
		const char *name = ((CreateEventTrigStmt *) plan->utilityStmt)->trigname;

		SPI_connect();
		SPI_execute(psprintf("UPDATE pg_catalog.pg_event_trigger SET evtowner = %u WHERE evtname = %s",
							 caller, quote_literal_cstr(name)), false, 0);
		SPI_finish();
		SetUserIdAndSecContext(caller, security);
	}
}

void
_PG_init(void)
{
	ProcessUtility_hook = run_utility;
}
