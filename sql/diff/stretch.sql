CREATE OR REPLACE TEMP TABLE _earlier AS WITH side AS $before FROM _with_later_ids('side', '_new_ids');
CREATE OR REPLACE TEMP TABLE _later AS FROM $after;
